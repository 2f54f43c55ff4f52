package engine_test

import (
	"os"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestPreviewCountsWhatASetRetentionThenExpiresAtOnce(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{ReapInterval: Day})
		replaced := b.Send(Bob, 3)[0]
		b.Send(Carol, 1)
		time.Sleep(2 * time.Hour)
		kept := []qmail.Record{b.WantPublish(engine.Edited, EditOf(replaced), Bob), b.Send(Bob, 1)[0]}
		b.Send(Alice, 1)
		oldest := b.Stats().OldestTellAge

		preview, err := b.PreviewRetention(t.Context(), time.Hour)
		Must(t, err)
		Equal(t, "the preview", preview, engine.RetentionPreview{Expiring: 3, Mailboxes: 2, Kept: 3})
		Equal(t, "the oldest Tell's age after it", b.Stats().OldestTellAge, oldest)
		Equal(t, "the retention after it", b.Retention(), engine.DefaultRetention)

		Must(t, b.SetRetention(time.Hour))
		time.Sleep(time.Second)
		b.Want(OfBob, kept...)
	})
}

func TestHorizonFoundBeforeTheRetentionGrewExpiresNothing(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{Retention: time.Minute, ManualUpkeep: true})
		sent := b.Send(Bob, 1)
		foundUnder := b.Parts().Projection.View().Retention
		horizon := b.Stats().End
		Must(t, b.SetRetention(Day))
		Must(t, b.Parts().Committer.Expire(horizon, foundUnder))
		b.Want(OfBob, sent...)
	})
}

// The saved store was last given an hour, which its release kept to only if the start repeated it.
func TestUpgradeKeepsTheRetentionThatTheReleaseWouldHave(t *testing.T) {
	saved := func(t *testing.T) string {
		dir := t.TempDir()
		Must(t, os.CopyFS(dir, os.DirFS("testdata/format-2")))
		return dir
	}
	for name, c := range map[string]struct{ first, second, want time.Duration }{
		"repeated":            {time.Hour, 0, time.Hour},
		"left out":            {0, 0, engine.DefaultRetention},
		"left out, then back": {0, time.Hour, engine.DefaultRetention},
		"another short one":   {2 * time.Hour, 0, engine.DefaultRetention},
	} {
		t.Run(name, func(t *testing.T) {
			b := OpenIn(t, saved(t), engine.Options{Retention: c.first})
			Must(t, b.Upkeep())
			Equal(t, "the retention", b.Retention(), c.want)
			b.Opts.Retention = c.second
			b.Restart()
			Equal(t, "the retention after a restart", b.Retention(), c.want)
		})
	}
	t.Run("a verb came first", func(t *testing.T) {
		b := OpenIn(t, saved(t), engine.Options{ManualUpkeep: true})
		b.Opts.Retention = time.Hour
		b.Restart()
		Equal(t, "the retention", b.Retention(), time.Hour)
	})
}
