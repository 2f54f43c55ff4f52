package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrMember is wrapped by the refusal to write to a member's store without its cluster, which
// would give its log a history of its own.
var ErrMember = errors.New("a member of the cluster")

// Membership is what a store remembers of its cluster. It is zero for a single beacon.
type Membership struct {
	Name    string `json:"name"`
	Journal string `json:"journal"`           // The journal's id.
	Damaged bool   `json:"damaged,omitempty"` // Its log is, so its index may lack Tells.
	// Restored says that it came from a backup and has not caught up since. It may hold Tells that
	// the cluster has removed, so its cursors expire if it goes on without that journal.
	Restored bool `json:"restored,omitempty"`
	// Rebuilt says that its index was replaced as a wrong one, and that the cursors have yet to expire.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// Repairing says that its next start replaces its log with the journal's.
	Repairing bool `json:"repairing,omitempty"`
}

// ReadMembership returns that of the store in dir, even while it is open, or ErrNoStore.
func ReadMembership(dir string) (Membership, error) {
	stored, err := folder{vfs.Default, dir}.readIdentity()
	return stored.Cluster, err
}

// Membership is the store's own.
func (d *Dir) Membership() Membership {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stored.Cluster
}

// InCluster reports whether the store is a member, or is about to become one.
func (d *Dir) InCluster() bool { return d.config.Replicated || d.Membership().Journal != "" }

// MemberIsDamaged reports whether the store is a member whose log has shown damage that costs records.
func (d *Dir) MemberIsDamaged() bool { return d.damaged.Load() }

func (d *Dir) checkMembership() error {
	m := d.stored.Cluster
	d.damaged.Store(m.Damaged)
	if d.stored.Rewound && d.config.Replicated {
		return fmt.Errorf("%s was taken back in time by beacon restore --until, and joining a cluster would repeat all that this undid. Nothing was changed. "+
			"Serve it alone, or found a new cluster from it with beacon cluster init, as the manual's page on backups says. "+
			"To give up the restore and join, use an empty directory", d.root)
	}
	allowed := d.config.Replicated || d.config.ReadOnly || d.config.AllowMember
	if m.Journal == "" || allowed {
		return nil
	}
	return fmt.Errorf("%s is %w %s, and is not changed or served alone: start it with its --cluster-file and --node, or with --nats and --cluster %[3]s, "+
		"or make it a single beacon with beacon cluster leave", d.root, ErrMember, m.Name)
}

// ChangeMembership returns once the change, if there is any, is on disk.
func (d *Dir) ChangeMembership(change func(*Membership)) error {
	return d.changeIdentity(func(id *identity) { change(&id.Cluster) })
}

// Join makes the store a member of a journal whose log it is about to receive. It gives up its id,
// and the next CheckLog takes that log's.
func (d *Dir) Join(cluster, journal string) error {
	return d.changeIdentity(func(id *identity) {
		if id.Cluster.Journal == journal {
			return
		}
		id.ID = 0
		id.Cluster.Name = cluster
		id.Cluster.Journal = journal
	})
}

func (d *Dir) changeIdentity(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.stored
	now.Format = Format
	now.RAIDA = cmp.Or(now.RAIDA, &d.owner.RAIDA)
	change(&now)
	if now.Cluster.Journal != "" {
		now.Rewound = false // Such a store becomes a member only as a founder.
	}
	if now == d.stored {
		return nil
	}
	return d.writeIdentityLocked(now)
}

// MembershipIn reads the text of an IdentityFile. It takes a garbled one for a single beacon's, and
// leaves it to Open to say what to do about that.
func MembershipIn(identityText []byte) (m Membership, isMember bool) {
	var fields struct{ Cluster Membership }
	_ = json.Unmarshal(identityText, &fields)
	return fields.Cluster, fields.Cluster != Membership{}
}

// AsRestored returns the text of a member's IdentityFile for a store that is made from a backup. What
// was noted of the old store's files does not hold for it: its first replay finds any damage of its own.
func AsRestored(identityText []byte) ([]byte, error) {
	was, _ := MembershipIn(identityText)
	return editIdentity(identityText, func(id *identity) {
		id.Cluster = Membership{Name: was.Name, Journal: was.Journal, Restored: true}
	})
}

// AsRewound returns the text of an IdentityFile for a store whose log was taken back. That is a single
// beacon's, since the log now parts from any journal.
func AsRewound(identityText []byte) ([]byte, error) {
	return editIdentity(identityText, func(id *identity) {
		id.Cluster = Membership{}
		id.Rewound = true
	})
}

// editIdentity leaves a text that is garbled or of a newer format as it is, for Open to refuse.
func editIdentity(text []byte, change func(*identity)) ([]byte, error) {
	var id identity
	isReadable := json.Unmarshal(text, &id) == nil && id.Format <= Format
	if !isReadable {
		return text, nil
	}
	change(&id)
	edited, err := json.Marshal(id)
	return append(edited, '\n'), err
}
