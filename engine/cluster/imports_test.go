package cluster

import (
	"os/exec"
	"strings"
	"testing"
)

func TestEngineAndServerNeedNoNATSAndTheProgramHasNoNATSServer(t *testing.T) {
	for pkg, unwanted := range map[string]string{"..": "nats-io/", "../../server": "nats-io/", "../../cmd/beacon": "nats-io/nats-server"} {
		imports, err := exec.Command("go", "list", "-deps", pkg).Output()
		must(t, err)
		if strings.Contains(string(imports), unwanted) {
			t.Errorf("%s imports %s", pkg, unwanted)
		}
	}
}
