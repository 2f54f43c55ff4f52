package wire

import "strconv"

// Status is a server's verdict on a request.
type Status uint8

// The statuses that a beacon gives itself.
const (
	StatusBadSplit        Status = 2
	StatusWrongRAIDA      Status = 3
	StatusBadShard        Status = 4
	StatusUnknownGroup    Status = 5
	StatusUnknownCommand  Status = 6
	StatusBadCoinID       Status = 7
	StatusUnknownMailbox  Status = 8
	StatusBadLength       Status = 16
	StatusNotHere         Status = 18 // No recipient got the Tell, or the cursor is another RAIDA's.
	StatusBadEncryption   Status = 27
	StatusNoTerminator    Status = 33
	StatusUnknownKeyCoin  Status = 34
	StatusEmptyBody       Status = 36
	StatusBadChallenge    Status = 37
	StatusBadDenomination Status = 40
	StatusLimited         Status = 160
	StatusDiskRefused     Status = 194
	StatusBadField        Status = 198
	StatusWrongAN         Status = 200
	StatusHoldEnded       Status = 245
	StatusOK              Status = 250
	StatusInternal        Status = 252
	StatusUpstreamDown    Status = 253
	StatusBadVersion      Status = 255
)

// The statuses of a RAIDA server's own, which a beacon passes on from its gate.
const (
	StatusFeeUnknown    Status = 167 // The recipient's fee could not be looked up.
	StatusFeeTooLow     Status = 168
	StatusFeeRequired   Status = 169
	StatusSenderBlocked Status = 236
	StatusSenderClass   Status = 237 // The recipient takes no mail from so low a denomination.
	StatusOutOfMemory   Status = 254
)

type statusWords struct{ name, meaning, advice string }

const (
	adviceMalformed = "check that the address is a beacon's, and report a fault in the client if it is"
	adviceKey       = "check that the key file is this mailbox's current one"
	adviceIssue     = "check the key file and the server, or ask its operator to issue the mailbox"
	adviceRetry     = "try again later, or use the second beacon"
)

var words = [256]statusWords{
	StatusBadSplit:        {"bad_split", "header byte 1 is not 0", adviceMalformed},
	StatusWrongRAIDA:      {"wrong_raida", "the server has another RAIDA id", "give the server's own id with its address"},
	StatusBadShard:        {"bad_shard", "the shard is not 0 to 3", adviceMalformed},
	StatusUnknownGroup:    {"unknown_group", "the server does not serve this command group", "ask the operator whether it is an older server; peek and ping work there, but give the key away"},
	StatusUnknownCommand:  {"unknown_command", "the server does not serve this command", "use wait, since a beacon refuses peek and ping from other machines unless its operator allows them"},
	StatusBadCoinID:       {"bad_coin_id", "the coin id is not 6", adviceMalformed},
	StatusUnknownMailbox:  {"unknown_mailbox", "the mailbox is not issued on this server", adviceIssue},
	StatusBadLength:       {"bad_length", "the body's length does not fit the command", adviceMalformed},
	StatusNotHere:         {"not_here", "no recipient could take the Tell, or the cursor is another beacon's", "check the addresses, that no other sender used the GUID, and where the cursor came from"},
	StatusBadEncryption:   {"bad_encryption", "the encryption type is not 1", adviceMalformed},
	StatusNoTerminator:    {"no_terminator", "the body does not end in 3E 3E", adviceMalformed},
	StatusUnknownKeyCoin:  {"unknown_key_coin", "the key's coin is not issued on this server", adviceIssue},
	StatusEmptyBody:       {"empty_body", "the request has no body", adviceMalformed},
	StatusBadChallenge:    {"bad_challenge", "the server could not decrypt the request, so it holds another key for this coin", adviceKey},
	StatusBadDenomination: {"bad_denomination", "the denomination is not -8 to 6", adviceKey},
	StatusLimited:         {"limited", "a rate limit, a daily allowance of Tells or acks, or a share of the buffers was reached, or a recipient's mailbox is full", adviceRetry},
	StatusFeeUnknown:      {"", "the node could not look up the recipient's inbox fee", adviceRetry},
	StatusFeeTooLow:       {"", "the fee locker holds less than the recipient's inbox fee", "offer a locker that holds enough"},
	StatusFeeRequired:     {"", "the recipient asks an inbox fee, and none was paid", "offer a fee locker"},
	StatusDiskRefused:     {"disk_refused", "the server's disk is full or failing", adviceRetry},
	StatusBadField:        {"bad_field", "a field has a value that is not allowed", "check the record, the cursor and the flags"},
	StatusWrongAN:         {"wrong_an", "the mailbox's secret is wrong or has changed", adviceKey},
	StatusSenderBlocked:   {"", "the sender is blocked", "ask the recipient, or the server's operator"},
	StatusSenderClass:     {"", "the recipient takes no mail from so low a denomination", "send from a mailbox of a higher one"},
	StatusHoldEnded:       {"hold_ended", "the hold ended with no mail", "poll again"},
	StatusOK:              {"ok", "done", ""},
	StatusInternal:        {"internal", "the server failed", adviceRetry},
	StatusUpstreamDown:    {"upstream_down", "the node behind the beacon is down or slow, or failed for a recipient", adviceRetry},
	StatusOutOfMemory:     {"", "the node is out of memory", adviceRetry},
	StatusBadVersion:      {"bad_version", "header byte 0 is not 1", adviceMalformed},
}

// String returns a name such as "wrong_an", or the number for a status that is not a beacon's own.
func (s Status) String() string {
	if name := words[s].name; name != "" {
		return name
	}
	return strconv.Itoa(int(s))
}

// Meaning says in words what happened.
func (s Status) Meaning() string {
	if words[s].meaning == "" {
		return "the server refused for a reason that is not a beacon's"
	}
	return words[s].meaning
}

// Advice says what a person can do about it, and is empty for StatusOK.
func (s Status) Advice() string {
	if words[s].meaning == "" {
		return "ask the server's operator"
	}
	return words[s].advice
}

// Retryable reports whether the same request may succeed later.
func (s Status) Retryable() bool {
	switch s {
	case StatusLimited, StatusFeeUnknown, StatusDiskRefused, StatusInternal, StatusUpstreamDown, StatusOutOfMemory:
		return true
	}
	return false
}

// mayBeUnsigned reports whether a server can give the status before it has read the challenge.
func (s Status) mayBeUnsigned() bool {
	switch s {
	case StatusBadVersion, StatusBadSplit, StatusWrongRAIDA, StatusUnknownGroup, StatusBadShard,
		StatusUnknownCommand, StatusBadCoinID, StatusBadEncryption, StatusUnknownKeyCoin,
		StatusEmptyBody, StatusNoTerminator, StatusBadLength, StatusBadChallenge:
		return true
	}
	return s.Retryable() && s != StatusFeeUnknown
}
