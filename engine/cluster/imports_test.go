package cluster

import (
	"os/exec"
	"strings"
	"testing"
)

func TestEngineAndServerNeedNoNATS(t *testing.T) {
	for pkg, unwanted := range map[string]string{"..": "nats-io/", "../../server": "nats-io/"} {
		imports, err := exec.Command("go", "list", "-deps", pkg).Output()
		must(t, err)
		if strings.Contains(string(imports), unwanted) {
			t.Errorf("%s imports %s", pkg, unwanted)
		}
	}
}
