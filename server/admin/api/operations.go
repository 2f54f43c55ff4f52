package api

import (
	"net/http"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
	"github.com/beacon/beacon/server/admin"
)

// operation is what every kind has. The input of a POST is its body. That of any other method is its query, and
// the parts of its path that are in braces.
type operation struct {
	method  string
	path    string
	access  access
	lane    lane
	summary string
}

type (
	// simple is an operation whose reply is one JSON value.
	simple[Input, Result any] operation
	// streamed is an operation whose reply is lines of JSON: items and progress, and last a result or an error.
	streamed[Input, Item, Result any] operation
	// none stands for an input, an item or a result that an operation lacks.
	none struct{}
)

const (
	get  = http.MethodGet
	post = http.MethodPost
	drop = http.MethodDelete
)

// Looking.
var (
	opStatus = simple[none, admin.Status]{get, "/status", readers, quickLane,
		"Show the beacon's figures, its problems and when its disk will be full"}
	opSamples = simple[samplesQuery, sampleList]{get, "/samples", readers, quickLane,
		"List this node's rates and latencies of the last hour"}
	opTop = simple[topQuery, admin.Top]{get, "/top", readers, quickLane,
		"Rank who sent, received and was refused the most"}
	opCluster = simple[none, cluster.Status]{get, "/cluster", readers, quickLane,
		"Show the cluster's nodes and journal"}
	opChanges = simple[none, admin.Changes]{get, "/changes", readers, quickLane,
		"List the latest changes, and who made them"}
	opSummary = simple[none, admin.Summary]{get, "/summary", readers, scanLane,
		"Count the whole store, and list the latest non-deliveries"}
	opMailboxes = streamed[mailboxesQuery, admin.ListedMailbox, none]{get, "/mailboxes", readers, scanLane,
		"List the mailboxes, or the fullest"}
	opMailbox = simple[mailboxQuery, admin.Mailbox]{get, "/mailboxes/{address}", readers, mailboxLane,
		"Say why a mailbox's mail did or did not arrive"}
	opTells = streamed[mailboxQuery, admin.Tell, admin.Mailbox]{get, "/mailboxes/{address}/tells", readers, mailboxLane,
		"List all of a mailbox's Tells"}
	opBlocks = simple[none, blockList]{get, "/blocks", readers, quickLane,
		"List the blocks"}
	opRetention = simple[none, admin.Retention]{get, "/retention", readers, quickLane,
		"Show for how long Tells are kept"}
	opEvents = streamed[admin.EventQuery, admin.FeedItem, none]{get, "/events", readers, eventsLane,
		"Read or follow the log"}
	opHints = operation{get, "/hints", anyToken, hintsLane,
		"Follow which mailboxes get mail, as server-sent events"}
)

// Changing.
var (
	opBlock = simple[blockRequest, changeCount]{post, "/block", operators, changeLane,
		"Add blocks"}
	opUnblock = simple[blockRequest, changeCount]{post, "/unblock", operators, changeLane,
		"Remove blocks"}
	opPurge = streamed[purgeRequest, admin.Tell, admin.PurgeResult]{post, "/purge", operators, cleanupLane,
		"Remove Tells, or preview that"}
	opUnpurge = streamed[unpurgeRequest, admin.Tell, admin.UnpurgeResult]{post, "/unpurge", operators, cleanupLane,
		"Bring purged Tells back, or preview that"}
	opRetire = simple[deviceQuery, retirement]{drop, "/mailboxes/{address}/devices/{device}", operators, changeLane,
		"Forget a device's acks"}
	opSetRetention = simple[retentionRequest, engine.RetentionPreview]{post, "/retention", operators, scanLane,
		"Change for how long Tells are kept, or preview that"}
	opVerify = streamed[none, none, admin.Verification]{post, "/verify", operators, scanLane,
		"Check the log, and the index against it"}
)

// Tokens and sessions.
var (
	opTokens = simple[none, tokenList]{get, "/tokens", operators, quickLane,
		"List the tokens"}
	opRemoveToken = simple[tokenQuery, none]{drop, "/tokens/{name}", operators, changeLane,
		"Remove a token"}
	opAddLogin = simple[none, Login]{post, "/logins", readers, quickLane,
		"Make a code that logs in to the console once"}
	opStartSession = simple[sessionRequest, session]{post, "/sessions", anybody, loginLane,
		"Trade a token or a login's code for a session"}
	opSession = simple[none, identity]{get, "/session", anyToken, quickLane,
		"Show the caller's name and role"}
	opEndSession = simple[none, none]{drop, "/session", readers, quickLane,
		"End the caller's session"}
	opDescription = operation{get, "/openapi.json", anybody, loginLane,
		"Describe this API"}
)

// What stays on the beacon's machine.
var (
	opAddToken = simple[tokens.Token, changeCount]{post, "/tokens", socketOnly, changeLane,
		"Add a token, by its hash"}
	opPin = streamed[none, backup.Source, none]{post, "/pins", socketOnly, backupLane,
		"List the store's files for a backup, and keep them until the caller hangs up"}
	opImport = simple[importRequest, verdictList]{post, "/import", socketOnly, changeLane,
		"Publish Tells from raidax's files, or preview that"}
	opKeyFolder = simple[none, keyFolder]{get, "/keys", socketOnly, quickLane,
		"Say where the beacon takes its keys from"}
	opChangeKeys = simple[keysRequest, none]{post, "/keys", socketOnly, changeLane,
		"Change a cluster's keys"}
)

// The inputs.
type (
	samplesQuery struct {
		After time.Time `json:"after,omitzero"`
	}
	topQuery struct {
		Seconds *int32 `json:"seconds,omitempty" jsonschema:"How far to look back: up to 86400, and 600 if absent."`
		Limit   *int   `json:"limit,omitempty" jsonschema:"Mailboxes in each ranking: up to 1000, and 10 if absent."`
	}
	mailboxesQuery struct {
		Top int `json:"top,omitempty" jsonschema:"Only this many of the fullest, up to 100000."`
	}
	mailboxQuery struct {
		Address qmail.Mailbox `json:"address"`
	}
	deviceQuery struct {
		Address qmail.Mailbox `json:"address"`
		Device  qmail.Device  `json:"device"`
	}
	tokenQuery struct {
		Name string `json:"name"`
	}
	blockRequest struct {
		Blocks []requestedBlock `json:"blocks"`
	}
	requestedBlock struct {
		Sender *qmail.Mailbox `json:"sender"` // A pointer, so that a missing one is not taken for mailbox zero.
		To     *qmail.Mailbox `json:"to,omitempty" jsonschema:"Without it, the block is for every recipient."`
	}
	purgeRequest struct {
		admin.PurgeRequest
		List bool `json:"list,omitempty" jsonschema:"Send each selected Tell as an item."`
	}
	unpurgeRequest struct {
		admin.UnpurgeRequest
		List bool `json:"list,omitempty" jsonschema:"Send each selected Tell as an item."`
	}
	retentionRequest struct {
		Retention admin.Seconds `json:"retention_seconds"`
		Apply     bool          `json:"apply,omitempty" jsonschema:"Without it, nothing is changed."`
	}
	importRequest struct {
		Tells []admin.ImportedTell `json:"tells"`
		Apply bool                 `json:"apply,omitempty"`
	}
	keysRequest struct {
		Changes []keyChange `json:"changes"`
	}
	// keyChange is a coins.Change that can be sent, since an AN marshals as a placeholder.
	keyChange struct {
		Mailbox qmail.Mailbox `json:"mailbox"`
		From    *[16]byte     `json:"from"`
		To      *[16]byte     `json:"to"`
	}
)

// The results that package admin does not have.
type (
	sampleList struct {
		Samples []server.Sample `json:"samples"`
	}
	blockList struct {
		Blocks []engine.Block `json:"blocks"`
		Limit  int            `json:"max_blocks"`
	}
	changeCount struct {
		Changed int `json:"changed"`
	}
	retirement struct {
		Acks int `json:"acks_forgotten"`
	}
	tokenList struct {
		Tokens []admin.Token `json:"tokens"`
	}
	verdictList struct {
		Verdicts []admin.Verdict `json:"verdicts"`
	}
	keyFolder struct {
		External string `json:"external_folder" jsonschema:"Empty for the embedded key store."`
	}
)
