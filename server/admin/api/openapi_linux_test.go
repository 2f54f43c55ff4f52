package api

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

type describedContent struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

type describedAPI struct {
	Paths map[string]map[string]struct {
		RequestBody describedContent
		Responses   map[string]describedContent
	}
	Components struct{ Responses map[string]describedContent }
}

func (d describedContent) check(t *testing.T, what, contentType, text string) {
	t.Helper()
	media, found := d.Content[contentType]
	if !found {
		t.Fatalf("%s is not described as %s", what, contentType)
	}
	schema, err := media.Schema.Resolve(nil)
	must(t, err)
	for line := range strings.Lines(text) {
		if err := schema.Validate(decode[any](t, line)); err != nil {
			t.Errorf("%s: %v\n%s", what, err, line)
		}
	}
}

func TestRequestsAndRepliesAreAsTheDescriptionSays(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, bob, 2)
	api := decode[describedAPI](t, b.want(http.StatusOK, "", get, "/openapi.json", ""))
	b.eachExample(func(method, path, body string, r reply) {
		op := api.Paths[path][strings.ToLower(method)]
		if body != "" {
			op.RequestBody.check(t, "the request to "+path, jsonType, body)
		}
		described := op.Responses["200"]
		if path == "/cluster" { // A single beacon has none.
			described = api.Components.Responses["problem"]
		}
		described.check(t, "the reply of "+path, r.header.Get("Content-Type"), r.rest())
	})
}

func TestManualListsEveryOperationAndLane(t *testing.T) {
	page, err := os.ReadFile("../../../docs/api.md")
	must(t, err)
	for _, op := range NewServer(nil).served {
		wantText(t, string(page), "`"+op.method+" "+op.path+"`")
	}
	total := 0
	for name, size := range places {
		wantText(t, strings.ToLower(string(page)), fmt.Sprintf("| %s | %d |", name, size))
		total += size
	}
	if total >= fullConnections {
		t.Errorf("the lanes have %d places, which leaves no connection for a health check", total)
	}
}
