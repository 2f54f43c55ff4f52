package draft

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Recipient is ADDRESS or ADDRESS=LOCKER.
type Recipient struct {
	Mailbox   qmail.Mailbox
	FeeLocker qmail.Locker
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Recipient) UnmarshalText(text []byte) error {
	address, code, hasFee := strings.Cut(string(text), "=")
	if err := r.Mailbox.UnmarshalText([]byte(address)); err != nil {
		return err
	}
	if !hasFee {
		return nil
	}
	return r.FeeLocker.UnmarshalText([]byte(code))
}

// Timestamp is Unix seconds or a date and time with its zone.
type Timestamp qmail.Timestamp

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Timestamp) UnmarshalText(text []byte) error {
	seconds, err := parseSeconds(strings.ToUpper(strings.TrimSpace(string(text))))
	if err != nil || seconds < 0 || seconds > math.MaxUint32 {
		return fmt.Errorf("%q is not a time from 1970 to 2106: write Unix seconds, or like 2026-01-31T09:00:00Z", text)
	}
	*s = Timestamp(seconds)
	return nil
}

func parseSeconds(text string) (int64, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.Unix(), nil
		}
	}
	return strconv.ParseInt(text, 10, 64)
}

// Type is a Tell type, by name or number.
type Type qmail.TellType

var tellTypes = map[string]qmail.TellType{"new_mail": qmail.TellNewMail, "read_receipt": qmail.TellReadReceipt, "deleted": qmail.TellDeleted}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) error {
	if known, ok := tellTypes[normalName(string(text))]; ok {
		*t = Type(known)
		return nil
	}
	if err := parseNumber(t, string(text), "", math.MaxUint8); err != nil {
		return fmt.Errorf("%q is not a Tell type: write new_mail, read_receipt, deleted or a number", text)
	}
	return nil
}

// File is TYPE:SIZE[:CRC].
type File struct {
	entry          qmail.FileEntry
	nextAttachment bool // Its type is the one after the attachments before it.
	hasCRC         bool
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *File) UnmarshalText(text []byte) error {
	return f.parse(splitInThree(text))
}

func (f *File) parse(fileType, size, crc string) error {
	switch normalName(fileType) {
	case "meta":
		f.entry.Type = qmail.FileMeta
	case "body":
		f.entry.Type = qmail.FileBody
	case "attachment":
		f.nextAttachment = true
	default:
		if err := parseNumber(&f.entry.Type, fileType, "", math.MaxUint8); err != nil {
			return fmt.Errorf("%q is not a file type: write meta, body, attachment or a number, as in body:2048", fileType)
		}
	}
	crc = strings.TrimSpace(crc)
	if crc != "" {
		n, err := strconv.ParseUint(crc, 16, 32)
		if err != nil || len(crc) != 8 {
			return fmt.Errorf("%q is not a CRC-32: it must be 8 hex digits", crc)
		}
		f.entry.CRC = uint32(n)
		f.hasCRC = true
	}
	return parseNumber(&f.entry.Size, size, "a file's size in bytes", math.MaxUint64)
}

func splitInThree(text []byte) (first, second, third string) {
	first, second, _ = strings.Cut(string(text), ":")
	second, third, _ = strings.Cut(second, ":")
	return first, second, third
}

func normalName(name string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
}

func parseNumber[T ~uint8 | ~uint64](into *T, text, what string, most T) error {
	if text == "" {
		return errors.New(what + " is missing")
	}
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil || n > uint64(most) {
		return fmt.Errorf("%q is not %s: it must be a decimal number from 0 to %d", text, what, most)
	}
	*into = T(n)
	return nil
}
