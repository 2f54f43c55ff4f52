package peer

// A peer's part of a data directory, with ID for the journal's:
//
//	replica/ID/PEER         the name of the peer whose replica this is
//	replica/ID/FOUNDER      there from beacon cluster init until this store has founded the journal
//	replica/ID/jetstream/   JetStream's own files
//
// Each journal has its own folder, so a start with the wrong cluster file harms no replica.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/internal/durable"
)

const (
	peerFile    = "PEER"
	founderFile = "FOUNDER"
)

// Dir is a node's data directory. It holds the lock from before the server starts until after it has stopped.
type Dir struct {
	dir  *datadir.Dir
	file *File
}

// OpenDir locks a data directory, and refuses one that cannot be the cluster's node at the given address.
func OpenDir(path string, file *File, address string, logger *slog.Logger) (*Dir, error) {
	dir, err := datadir.Open(path, datadir.Config{RAIDA: &file.RAIDA, Replicated: true, Logger: logger})
	if err != nil {
		return nil, err
	}
	d := &Dir{dir: dir, file: file}
	if err := d.check(address); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	dir.Space.MakeRoomToStart() // The node cannot open its store before its NATS server runs.
	return d, nil
}

// Close releases the lock.
func (d *Dir) Close() error { return d.dir.Close() }

func (d *Dir) check(address string) error {
	if err := d.checkCluster(); err != nil {
		return err
	}
	self, isPeer := d.file.At(address)
	if d.IsFounder() && !isPeer {
		return fmt.Errorf("%s is to found the cluster, so it must be a peer: give one of %s as --node", d.dir.Root(), strings.Join(d.file.Addresses(), ", "))
	}
	owner := d.replicaOwner()
	if owner.Name != "" && owner != self {
		return fmt.Errorf("%s has the replica of the peer at %s: start it with --node %[2]s. If that peer has moved, run beacon cluster move on the cluster file first. If this is only a copy of its directory, remove the folder replica in it",
			d.dir.Root(), owner.Address)
	}
	return nil
}

// checkCluster refuses what plainly belongs elsewhere. Whether a copy of the founder's log has gone
// its own way shows only against the journal.
func (d *Dir) checkCluster() error {
	root := d.dir.Root()
	member := d.dir.Membership()
	if member.Journal == d.file.Journal {
		return nil
	}
	if member.Journal != "" && hasMark(d.dir, member.Journal, founderFile) {
		return fmt.Errorf("%s is to found the cluster %s with the journal %s, and this cluster file is for the journal %s: use the file that beacon cluster init wrote for it last",
			root, member.Name, member.Journal, d.file.Journal)
	}
	id := d.dir.StoredID()
	if id == 0 || id == d.file.Store {
		return nil
	}
	if member.Journal != "" {
		return fmt.Errorf("%s is a member of another cluster (%s, journal %s) than that of this cluster file (%s, journal %s): use its own file, or an empty directory",
			root, member.Name, member.Journal, d.file.Name, d.file.Journal)
	}
	return fmt.Errorf("%s is the store of another beacon than the cluster %s. Nothing in it was changed; to join, use an empty directory", root, d.file.Name)
}

// replicaOwner is the peer that has run the replica. It is zero if none has.
func (d *Dir) replicaOwner() Peer {
	var p Peer
	text, _ := os.ReadFile(filepath.Join(replicaPath(d.dir, d.file.Journal), peerFile))
	_ = json.Unmarshal(text, &p.Name) // Without the file, --node is believed.
	p, _ = d.file.Named(p.Name)
	return p
}

// claimReplica returns the folder for a peer's server.
func (d *Dir) claimReplica(self Peer) (string, error) {
	path := replicaPath(d.dir, d.file.Journal)
	if d.replicaOwner() == self {
		return path, nil
	}
	return path, writeMark(d.dir, d.file.Journal, peerFile, self.Name)
}

// IsFounder reports whether this store has yet to found the journal.
func (d *Dir) IsFounder() bool {
	return d.dir.Membership().Journal == d.file.Journal && hasMark(d.dir, d.file.Journal, founderFile)
}

// EndFounding must come after the journal is founded, and before the store serves.
func (d *Dir) EndFounding() error {
	path := replicaPath(d.dir, d.file.Journal)
	if err := os.Remove(filepath.Join(path, founderFile)); err != nil {
		return err
	}
	return durable.SyncDir(d.dir.FS(), path)
}

// RemoveOtherReplicas is for a node that has caught up with the file's journal, and so is done with any other.
func (d *Dir) RemoveOtherReplicas() error {
	return removeReplicas(d.dir, d.file.Journal)
}

// MarkFounder makes a store the one that founds a file's journal. It removes any replica that it has.
func MarkFounder(dir *datadir.Dir, file *File) error {
	if err := RemoveReplicas(dir); err != nil {
		return err
	}
	return writeMark(dir, file.Journal, founderFile, file.Journal)
}

// HasReplica reports whether a store has run as a peer of the cluster of which it is a member.
func HasReplica(dir *datadir.Dir) bool {
	journal := dir.Membership().Journal
	return journal != "" && hasMark(dir, journal, peerFile)
}

// RemoveReplicas is for a store that is no longer a peer's.
func RemoveReplicas(dir *datadir.Dir) error { return removeReplicas(dir, "") }

// replicaName is a journal's id, also while its replica is being removed.
var replicaName = regexp.MustCompile(`^[a-z2-7]{12}(\.removed)?$`)

// removeReplicas leaves their folder, which may be a mount or a link, and all else in it. A replica loses its journal's name
// first, since half of one must never run.
func removeReplicas(dir *datadir.Dir, except string) error {
	const removing = ".removed"
	names, err := datadir.Entries(dir.FS(), dir.Path(datadir.ReplicaDir))
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == except || !replicaName.MatchString(name) {
			continue
		}
		path := replicaPath(dir, name)
		if !strings.HasSuffix(name, removing) {
			if err := durable.Rename(dir.FS(), path, path+removing); err != nil {
				return err
			}
			path += removing
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

func replicaPath(dir *datadir.Dir, journal string) string {
	return filepath.Join(dir.Path(datadir.ReplicaDir), journal)
}

// hasMark is also true of a mark that cannot be looked at.
func hasMark(dir *datadir.Dir, journal, name string) bool {
	_, err := os.Stat(filepath.Join(replicaPath(dir, journal), name))
	return !errors.Is(err, fs.ErrNotExist)
}

func writeMark(dir *datadir.Dir, journal, name string, contents any) error {
	path := replicaPath(dir, journal)
	for _, folder := range []string{filepath.Dir(path), path} {
		if err := dir.FS().MkdirAll(folder, 0o700); err != nil {
			return err
		}
		if err := durable.SyncDir(dir.FS(), filepath.Dir(folder)); err != nil {
			return err
		}
	}
	return durable.Replace(dir.FS(), filepath.Join(path, name), func(to vfs.File) error { return json.NewEncoder(to).Encode(contents) })
}
