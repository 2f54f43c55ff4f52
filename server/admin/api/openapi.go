package api

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// description is an operation with the types of its input and its reply.
type description struct {
	operation
	input       reflect.Type
	reply       reflect.Type // Of a streamed operation, one line. It is nil if no type describes it.
	contentType string
}

// object is a part of an OpenAPI document.
type object = map[string]any

func (s *Server) describe(c *call) error {
	document, err := s.openAPI()
	if err != nil {
		return err
	}
	return c.reply(document)
}

func (s *Server) openAPI() (object, error) {
	problem, err := schemaOf(reflect.TypeFor[Problem]())
	if err != nil {
		return nil, err
	}
	paths := map[string]object{}
	for _, op := range s.served {
		described, err := op.openAPI()
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", op.method, op.path, err)
		}
		if paths[op.path] == nil {
			paths[op.path] = object{}
		}
		paths[op.path][strings.ToLower(op.method)] = described
	}
	return object{
		"openapi": "3.1.0",
		"info":    object{"title": "Beacon admin API", "version": "1", "description": "A later release may add fields to any reply."},
		"servers": []object{{"url": prefix}},
		"paths":   paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"problem": object{"description": "A refusal or a failure.", "content": content(problemType, problem)}},
		},
	}, nil
}

func (d description) openAPI() (object, error) {
	input, err := schemaOf(d.input)
	if err != nil {
		return nil, err
	}
	reply := &jsonschema.Schema{}
	if d.reply != nil {
		reply, err = schemaOf(d.reply)
		if err != nil {
			return nil, err
		}
	}
	allowNewFields(reply)
	described := object{
		"operationId": strings.ToLower(d.method) + strings.NewReplacer("/", "_", ".", "_", "{", "", "}", "").Replace(d.path),
		"summary":     d.summary,
		"description": d.access.text(),
		"security":    []object{},
		"responses": object{
			"200":     object{"description": replyTexts[d.contentType], "content": content(d.contentType, reply)},
			"default": object{"$ref": "#/components/responses/problem"},
		},
	}
	if len(d.access.roles) > 0 {
		described["security"] = []object{{"token": []string{}}}
	}
	if d.method != post {
		described["parameters"] = d.parameters(input)
	} else if len(input.Properties) > 0 {
		described["requestBody"] = object{"required": true, "content": content(jsonType, input)}
	}
	return described, nil
}

var replyTexts = map[string]string{
	jsonType:  "The result.",
	linesType: "Lines of JSON, each as the schema says. The last has a result or an error, unless the reply broke off.",
	eventsType: `Server-sent events. One without a name has the data {"mailboxes":[...]}. ` +
		`The events "gap", "behind" and "end" have the data {"reason":"..."}, and the last two end the stream.`,
}

func content(contentType string, schema *jsonschema.Schema) object {
	return object{contentType: object{"schema": schema}}
}

func (d description) parameters(input *jsonschema.Schema) []object {
	parameters := []object{}
	for _, name := range input.PropertyOrder {
		place := "query"
		if strings.Contains(d.path, "{"+name+"}") {
			place = "path"
		}
		parameters = append(parameters, object{
			"name": name, "in": place, "required": slices.Contains(input.Required, name), "schema": input.Properties[name],
		})
	}
	if d.contentType == eventsType {
		parameters = append(parameters, object{"name": "Last-Event-ID", "in": "header", "schema": textOf("Resume just after this id. Without it, start now.")})
	}
	return parameters
}

func (a access) text() string {
	switch {
	case a.isOpen:
		return "It needs no token."
	case a.isSocketOnly():
		return "It is served only on the Unix socket in the data directory."
	}
	var roles []string
	for _, role := range a.roles {
		roles = append(roles, string(role))
	}
	return "It is for the roles: " + strings.Join(roles, ", ") + "."
}

func textOf(about string) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Description: about}
}

// ownSchemas are those of the types that marshal themselves.
var ownSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[qmail.Mailbox]():   textOf("An address, like 51.254@bit or 0:13310."),
	reflect.TypeFor[qmail.GUID]():      textOf("32 hex digits."),
	reflect.TypeFor[qmail.Cursor]():    textOf("32 hex digits."),
	reflect.TypeFor[qmail.Record]():    {Type: "string", ContentEncoding: "base64"},
	reflect.TypeFor[engine.Position](): textOf("An opaque position in the log."),
	reflect.TypeFor[tokens.Hash]():     textOf("The SHA-256 of a token's text, in hex."),
	reflect.TypeFor[tokens.Role]():     {Type: "string", Enum: []any{string(tokens.Read), string(tokens.Operator), string(tokens.Hints)}},
	reflect.TypeFor[admin.Kind]():      {Type: "string"},
	reflect.TypeFor[admin.Seconds]():   {Type: "number"},
	reflect.TypeFor[admin.EventTime](): {Type: "string", Format: "date-time"},
	reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
}

func schemaOf(t reflect.Type) (*jsonschema.Schema, error) {
	// A record's facts are absent from a damaged Tell and from most events, so they must not be required.
	facts, err := jsonschema.For[admin.RecordFacts](&jsonschema.ForOptions{TypeSchemas: ownSchemas})
	if err != nil {
		return nil, err
	}
	schemas := maps.Clone(ownSchemas)
	schemas[reflect.TypeFor[*admin.RecordFacts]()] = &jsonschema.Schema{Type: "object", Properties: facts.Properties}
	return jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: schemas})
}

// allowNewFields keeps a client that is generated from a schema working with later releases.
func allowNewFields(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	isMap := s.AdditionalProperties != nil && s.AdditionalProperties.Not == nil
	if !isMap {
		s.AdditionalProperties = nil
	}
	for _, property := range s.Properties {
		allowNewFields(property)
	}
	allowNewFields(s.Items)
}
