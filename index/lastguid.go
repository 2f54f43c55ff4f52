package index

import (
	"cmp"
	"slices"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/qmail"
)

// lastGUID is what Pebble has under the GUID that the writer last sought. A Tell's recipients are looked
// up one after another, and with this they share a seek or two. BenchmarkLookupOfRecipients pays for it.
//
// It is right only for its generation, and says nothing of the runs. It belongs to the writer.
type lastGUID struct {
	guid       qmail.GUID
	generation generation
	recipients []recipient // The GUID's first keys, in order.
	complete   bool        // It has no other keys.
	key        []byte      // The key that is being sought.
}

const maxRememberedRecipients = 512

type recipient struct {
	box   box
	value guidValue
}

// seekWithLastGUID is the writer's guidSeeker.
func (x *Index) seekWithLastGUID(it *lsm.Iterator, k guidKey, current generation) (guidValue, bool, error) {
	last := &x.lastGUID
	last.key = appendGUIDKey(last.key[:0], k)
	var err error
	switch {
	case last.guid != k.guid || last.generation != current:
		// Most look-ups want one recipient of perhaps many, so the others wait for a second look-up.
		last.guid = k.guid
		last.generation = current
		err = x.rememberRecipients(it, 1)
	case !last.complete && len(last.recipients) < maxRememberedRecipients:
		err = x.rememberRecipients(it, maxRememberedRecipients)
	}
	if err != nil {
		last.generation = noGeneration
		return guidValue{}, false, err
	}

	i, found := slices.BinarySearchFunc(last.recipients, k.box, func(r recipient, b box) int { return cmp.Compare(r.box, b) })
	if found {
		return last.recipients[i].value, true, nil
	}
	wouldBeRemembered := last.complete || i < len(last.recipients)
	if wouldBeRemembered {
		return guidValue{}, false, nil
	}
	return x.seekGUIDKey(it, last.key)
}

// rememberRecipients reads the last GUID's first keys, up to a limit.
func (x *Index) rememberRecipients(it *lsm.Iterator, limit int) error {
	last := &x.lastGUID
	last.recipients = last.recipients[:0]
	last.complete = false
	for it.SeekPrefixGE(last.key[:guidPrefixSize]); it.Valid(); it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		v, err := x.decodeGUIDValue(it.Key(), value)
		if err != nil {
			return err
		}
		last.recipients = append(last.recipients, recipient{box: decodeGUIDKey(it.Key()).box, value: v})
		if len(last.recipients) == limit {
			return nil
		}
	}
	last.complete = true
	return it.Error()
}
