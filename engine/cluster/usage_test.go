package cluster

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
)

func TestTellsStopBeforeTheServersLimitWhichIsFoundWithoutChangingTheStream(t *testing.T) {
	const limit = 200 << 10
	servers := ownServers(t, func(o *server.Options) { o.JetStreamMaxStore = limit })
	o := Options{URLs: servers.URLs(), Name: "small"}
	dir := t.TempDir()
	_, err := found(t, o, dir)
	must(t, err)
	c := connect(t, o)
	s, before, err := c.findStream(t.Context(), o.Name)
	must(t, err)
	n := join(t, o, dir)

	first := send(t, n.Engine)
	eventually(t, func() error {
		_, err := n.Publish(newTell())
		for err == nil {
			_, err = n.Publish(newTell())
		}
		if errors.Is(err, engine.ErrDisk) {
			return nil
		}
		return err
	})
	var page engine.Page
	must(t, n.Read(engine.Query{Mailbox: bob}, &page))
	if page.Tells[0].Record.GUID() != first.GUID() {
		t.Fatal("the first Tell is not listed")
	}

	var usage journal.Usage
	eventually(t, func() (err error) {
		usage, err = s.usageGauge().measure(t.Context())
		if err == nil && usage.Limit == journal.Unlimited {
			return errors.New("no limit is known")
		}
		return err
	})
	if usage.Limit > limit || usage.Limit < limit*95/100 || usage.Bytes < limit/2 || !strings.Contains(usage.LimitedBy, "max_file_store") {
		t.Fatalf("the journal's usage is %+v, with a limit of %d", usage, limit)
	}
	_, after, err := c.findStream(t.Context(), o.Name)
	must(t, err)
	if !reflect.DeepEqual(after.Config, before.Config) {
		t.Fatalf("the stream has changed from %+v to %+v", before.Config, after.Config)
	}
}

func TestStatusNamesEachDiskThatIsShort(t *testing.T) {
	o := named(t)
	_, err := found(t, o, t.TempDir())
	must(t, err)
	s, info, err := connect(t, o).findStream(t.Context(), o.Name)
	must(t, err)

	var status Status
	status.describeSpace(t.Context(), s, info, []journal.Note{
		{Name: "a", HasLease: true, Disk: &journal.Disk{Shortage: journal.Low, Needed: 700 << 20}},
		{Name: "b", Disk: &journal.Disk{Shortage: journal.Exhausted}},
		{Name: "c", HasLease: true, Disk: &journal.Disk{Room: 1}},
		{Name: "d", HasLease: true, Disk: &journal.Disk{Room: 1, AboveMinimum: 1}},
		{Name: "e", HasLease: true},
	})
	want := []string{
		"Tells are refused, because the disk of the node a is short of space, and needs 700 MiB free: make room, shorten the retention, or stop that node",
		"the disk of a is nearly full",
		"the disk of b is full",
		"the disk of c has less free space than its --min-free-disk",
	}
	if !reflect.DeepEqual(status.Problems, want) || *status.Limit != int64(info.State.Bytes) {
		t.Fatalf("the problems are %q, and the limit is %d", status.Problems, *status.Limit)
	}
}

func TestAccountsLimitIsSharedByReplicasAndOtherStreams(t *testing.T) {
	info := &jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 3}, State: jetstream.StreamState{Bytes: 10}}
	tier := jetstream.Tier{Store: 45, Limits: jetstream.AccountLimits{MaxStore: 300}}
	for name, test := range map[string]struct {
		account jetstream.AccountInfo
		want    accountStorage
	}{
		"no limit":      {jetstream.AccountInfo{Tier: jetstream.Tier{Limits: jetstream.AccountLimits{MaxStore: -1}}}, accountStorage{limit: journal.Unlimited}},
		"without tiers": {jetstream.AccountInfo{Tier: tier}, accountStorage{limit: 100, others: 5}},
		"with tiers":    {jetstream.AccountInfo{Tiers: map[string]jetstream.Tier{"R3": tier}}, accountStorage{limit: 300, others: 5}},
	} {
		if got := accountStorageOf(&test.account, info); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
