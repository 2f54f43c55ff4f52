package forward

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/qmail"
)

func FuzzForwardedChanges(f *testing.F) {
	alice, bob := qmail.Mailbox{Serial: 1}, qmail.Mailbox{Denomination: -8, Serial: 2}
	blocks := []event.Block{{Sender: alice}, {Sender: alice, To: &bob}}
	for _, sample := range []commit.Change{
		commit.RetentionRequest{To: time.Hour, ByOption: true},
		commit.Retirement{Mailbox: bob, Device: 7},
		commit.Purge{Mailbox: bob, UpTo: 9, Continues: true, Tells: []event.PurgedTell{{GUID: qmail.GUID{1}, Publication: 1 << 40}}},
		commit.Purges{{Mailbox: alice, UpTo: 9}, {Mailbox: bob, Continues: true, Tells: []event.PurgedTell{{GUID: qmail.GUID{1}, Publication: 7}}}},
		commit.Unpurge{DespiteBlocks: true, Tells: []commit.ReturningTell{
			{Record: qmail.SampleRecord(qmail.GUID{1}, alice, 1), To: []commit.Recipient{{Mailbox: alice, Version: 1}, {Mailbox: bob, Version: 300}}},
			{Record: qmail.SampleRecord(qmail.GUID{2}, bob, 2), FileTime: time.Unix(1e9, 5), To: []commit.Recipient{{Mailbox: bob, Version: 1}}},
		}},
		commit.Blocking(blocks),
		commit.Unblocking(blocks),
		commit.CursorReset{},
	} {
		encoded := AppendChange(nil, sample)
		if parsed, ok := ParseChange(encoded); !ok || !reflect.DeepEqual(parsed, sample) {
			f.Fatalf("%+v arrives as %+v, %t", sample, parsed, ok)
		}
		f.Add(encoded)
	}
	f.Add(Write{}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		change, ok := ParseChange(data)
		if !ok {
			return
		}
		encoded := AppendChange(nil, change)
		if again, ok := ParseChange(encoded); !ok || len(encoded) != len(data) || !reflect.DeepEqual(again, change) {
			t.Fatalf("%x is %+v, and then %+v", data, change, again)
		}
		if _, err := ParseWrites(data); err == nil {
			t.Fatalf("%x passes for writes too", data)
		}
	})
}

func TestResultOfAChangeArrivesWhole(t *testing.T) {
	for _, sent := range []commit.Result{
		{},
		{Count: 300},
		{Count: 256, Removed: []int{0, 256, 0}},
		{Outcomes: []commit.Outcome{commit.Blocked, commit.AtQuota}},
	} {
		got, err := ChangeResult(sent, nil).OfChange()
		if err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v arrives as %+v, %v", sent, got, err)
		}
	}
}

func TestErrorOfAChangeKeepsItsTextAndItsKind(t *testing.T) {
	kinds := []error{datadir.ErrDisk, commit.ErrTooManyBlocks, commit.ErrCluster}
	for _, cause := range append(kinds, errors.New("another")) {
		sent := fmt.Errorf("%w: the details", cause)
		_, err := ChangeResult(commit.Result{Count: 3}, sent).OfChange()
		if err == nil || !strings.HasSuffix(err.Error(), sent.Error()) {
			t.Fatalf("%v arrives as %v", sent, err)
		}
		for _, kind := range kinds {
			if errors.Is(err, kind) != errors.Is(sent, kind) {
				t.Errorf("%v arrives with another answer to whether it is %q", sent, kind)
			}
		}
	}
}
