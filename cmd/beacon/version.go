package main

import (
	"cmp"
	"io"
	"runtime"
	"runtime/debug"
)

// release is set by "make dist". Other builds go by what the Go tool recorded.
var release string

type versionVerb struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (*versionVerb) Help() string {
	return `Examples:

    beacon version
    beacon version --json | jq -r .commit`
}

func (v *versionVerb) Run() error {
	r := versionReport{Version: buildVersion(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				r.Commit = setting.Value
			case "vcs.modified":
				r.Modified = setting.Value == "true"
			}
		}
	}
	return printReport(r, v.JSON)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

type versionReport struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (r versionReport) describe(w io.Writer) {
	source := ""
	if r.Modified {
		source = "commit " + r.Commit + " with changes, "
	} else if r.Commit != "" {
		source = "commit " + r.Commit + ", "
	}
	printRow(w, "beacon %s (%s%s, %s)", r.Version, source, r.Go, r.Platform)
}
