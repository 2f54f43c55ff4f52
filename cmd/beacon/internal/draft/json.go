package draft

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxJSONSize is far more than the largest Tell takes.
const maxJSONSize = 1 << 20

// Read reads one JSON object, in UTF-8 or with a byte-order mark. It refuses a field that it does
// not know or that comes twice, since either would drop what its writer meant to send.
func Read(r io.Reader) (Tell, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxJSONSize+1))
	switch {
	case err != nil:
		return Tell{}, err
	case len(text) > maxJSONSize:
		return Tell{}, errors.New("it is over 1 MiB; it must describe the mail, and not hold it")
	case len(bytes.TrimSpace(text)) == 0:
		return Tell{}, errors.New("it is empty")
	}
	err = json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return Tell{}, fmt.Errorf("line %d is not JSON: %w; it must be one object, with plain double quotes and no comments or trailing commas", line, syntax)
	}
	var t Tell
	if err := decodeObject(text, &t); err != nil {
		return Tell{}, err
	}
	return t, nil
}

// decodeObject decodes valid JSON into a struct, a field at a time so that an error can name it.
func decodeObject[T any](text []byte, into *T) error {
	fields := map[string]reflect.Value{}
	var names []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name := field.Tag.Get("json"); name != "" {
			fields[name] = reflect.ValueOf(into).Elem().FieldByIndex(field.Index)
			names = append(names, name)
		}
	}
	d := json.NewDecoder(bytes.NewReader(text))
	seen := map[string]bool{}
	if start, _ := d.Token(); start != json.Delim('{') {
		return fmt.Errorf("it must be a JSON object, with fields among %s", strings.Join(names, ", "))
	}
	for d.More() {
		key, _ := d.Token()
		name := normalName(key.(string))
		field, known := fields[name]
		switch {
		case !known:
			return fmt.Errorf("there is no field %q, only %s", key, strings.Join(names, ", "))
		case seen[name]:
			return fmt.Errorf("%q is given twice", key)
		}
		seen[name] = true
		if err := d.Decode(field.Addr().Interface()); err != nil {
			return fmt.Errorf("%q: %w", key, explainType(err))
		}
	}
	return nil
}

// explainType speaks of JSON, where the package's own error speaks of Go.
func explainType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a string"
	if zero := reflect.Zero(wrong.Type); zero.CanUint() {
		want = fmt.Sprintf("a whole number from 0 to %d, without quotes", uint64(1)<<wrong.Type.Bits()-1)
	} else if zero.Kind() == reflect.Slice {
		want = "a list in [ ]"
	}
	return fmt.Errorf("it must be %s, not a JSON %s", want, wrong.Value)
}

// scalar is the text of a JSON string or number.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(s)) != nil {
		if bytes.ContainsAny(text[:1], "[{") {
			return errors.New("it must be a string or a number")
		}
		*s = scalar(bytes.TrimSuffix(text, []byte(".0"))) // Some libraries write every number so.
	}
	return nil
}

func unmarshalScalar(text []byte, unmarshalText func([]byte) error) error {
	var s scalar
	if err := s.UnmarshalJSON(text); err != nil {
		return err
	}
	return unmarshalText([]byte(s))
}

// UnmarshalJSON takes a string or a number.
func (s *Timestamp) UnmarshalJSON(text []byte) error { return unmarshalScalar(text, s.UnmarshalText) }

// UnmarshalJSON takes a string or a number.
func (t *Type) UnmarshalJSON(text []byte) error { return unmarshalScalar(text, t.UnmarshalText) }

// UnmarshalJSON takes an object, or the text of a flag.
func (r *Recipient) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return unmarshalScalar(text, r.UnmarshalText)
	}
	var o struct {
		Address   string  `json:"address"`
		FeeLocker *string `json:"fee_locker"`
	}
	if err := decodeObject(text, &o); err != nil {
		return err
	}
	if o.FeeLocker != nil {
		o.Address += "=" + *o.FeeLocker
	}
	return r.UnmarshalText([]byte(o.Address))
}

// UnmarshalJSON takes an object, or the text of a flag.
func (s *Server) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return unmarshalScalar(text, s.UnmarshalText)
	}
	var o struct {
		RAIDA      scalar `json:"raida"`
		Stripe     *uint8 `json:"stripe"`
		StripeType scalar `json:"stripe_type"`
		Address    string `json:"address"`
		Rest       string `json:"rest"`
	}
	if err := decodeObject(text, &o); err != nil {
		return err
	}
	s.stripe = o.Stripe
	return s.parse(string(o.RAIDA), string(o.StripeType), o.Rest, o.Address)
}

// UnmarshalJSON takes an object, or the text of a flag.
func (f *File) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return unmarshalScalar(text, f.UnmarshalText)
	}
	var o struct {
		Type scalar `json:"type"`
		Size scalar `json:"size"`
		CRC  string `json:"crc32"` // Never a number, whose digits could pass for hex.
	}
	if err := decodeObject(text, &o); err != nil {
		return err
	}
	return f.parse(string(o.Type), string(o.Size), o.CRC)
}
