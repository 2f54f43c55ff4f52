package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gorilla/schema"
)

var (
	pathParameter = regexp.MustCompile(`\{(\w+)\}`)
	queryDecoder  = newQueryDecoder()
)

func newQueryDecoder() *schema.Decoder {
	d := schema.NewDecoder()
	d.SetAliasTag("json")
	return d
}

// inputOf refuses a name that it does not know, since a misspelt filter would select too much.
func inputOf[Input any](c *call) (Input, error) {
	var input Input
	var err error
	if c.op.method == post {
		err = decodeBody(c, &input)
	} else {
		err = decodeQuery(c, &input)
	}
	if err != nil {
		return input, problemf(http.StatusBadRequest, "the request is not valid: %.300s", err.Error())
	}
	return input, nil
}

func decodeBody(c *call, input any) error {
	if c.request.URL.RawQuery != "" {
		return errors.New("a POST takes its arguments as JSON in its body, and none in its query")
	}
	if len(c.body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(input); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("its body has more than one JSON value")
	}
	return nil
}

func decodeQuery(c *call, input any) error {
	values, err := url.ParseQuery(c.request.URL.RawQuery)
	if err != nil {
		return err
	}
	for _, match := range pathParameter.FindAllStringSubmatch(c.op.path, -1) {
		values.Set(match[1], c.request.PathValue(match[1]))
	}
	err = queryDecoder.Decode(input, values)
	failures, isMany := errors.AsType[schema.MultiError](err)
	if !isMany {
		return err
	}
	name := slices.Min(slices.Collect(maps.Keys(failures)))
	if malformed, ok := errors.AsType[schema.ConversionError](failures[name]); ok {
		return fmt.Errorf("%s: %w", name, cmp.Or(malformed.Err, errors.New("it is malformed, or out of range")))
	}
	return fmt.Errorf("this operation has no parameter %q", name)
}

// encodeInput is the reverse of inputOf. It returns a path with its query, and a body.
func encodeInput(op operation, input any) (target string, body []byte, err error) {
	body, err = json.Marshal(input)
	if err != nil || op.method == post {
		return prefix + op.path, body, err
	}
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return "", nil, err
	}
	path := op.path
	query := url.Values{}
	for name, value := range fields {
		if list, isList := value.([]any); isList {
			for _, element := range list {
				query.Add(name, fmt.Sprint(element))
			}
		} else if placeholder := "{" + name + "}"; strings.Contains(path, placeholder) {
			path = strings.Replace(path, placeholder, url.PathEscape(fmt.Sprint(value)), 1)
		} else {
			query.Set(name, fmt.Sprint(value))
		}
	}
	return prefix + path + "?" + query.Encode(), nil, nil
}
