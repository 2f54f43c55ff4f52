package main

import (
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/beacon/beacon/internal/testcert"
)

func scriptCertificate(ts *testscript.TestScript, _ bool, args []string) {
	_, err := testcert.Write(ts.MkAbs(args[0]+".crt"), ts.MkAbs(args[0]+".key"))
	ts.Check(err)
}

func scriptHints(ts *testscript.TestScript, _ bool, args []string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+args[1]+"/api/v1/hints", nil)
	ts.Check(err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(ts.ReadFile(args[2])))
	if len(args) > 3 {
		request.Header.Set("Last-Event-ID", args[3])
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The end of the script closes it.
	ts.Check(err)
	file, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(file, response.Body)
		close(copied)
	}()
	ts.Defer(func() {
		_ = response.Body.Close()
		<-copied
		_ = file.Close()
	})
}
