package main

import (
	"context"
	"io"

	"github.com/beacon/beacon/server/admin/api"
)

type consoleVerb struct{ adminFlags }

func (*consoleVerb) Help() string {
	return `The link works once, within ten minutes, and logs in for twelve hours. With --url it has the rights of the token, and otherwise an operator's. Without --url it names the admin port as the beacon's machine sees it: from elsewhere, forward that port with ssh -L.

Examples:

    beacon console
    beacon console --url https://beacon.example:51011 --token-file alice.token`
}

func (v *consoleVerb) Run(ctx context.Context) error {
	beacon, err := v.runningBeacon()
	if err != nil {
		return err
	}
	login, err := beacon.NewLogin(ctx)
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(consoleReport(login), v.JSON)
}

type consoleReport api.Login

func (r consoleReport) describe(w io.Writer) { printRow(w, "%s", r.Link) }
