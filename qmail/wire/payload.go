package wire

import (
	"fmt"
	"math"
	"time"

	"github.com/beacon/beacon/qmail"
)

// ParseList reads the payload of a Ping or a Peek into list, reusing its slice.
func ParseList(payload []byte, list *List) error {
	if len(payload) < listHeaderSize {
		return tooShort(payload, "list")
	}
	records, err := qmail.ParseRecords(list.Records[:0], payload[listHeaderSize:], int(payload[0]))
	*list = List{Records: records, LeftOut: int(be.Uint16(payload[1:]))}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrReply, err)
	}
	return nil
}

// ParsePage reads the payload of a wait into page, reusing its slice. from is the cursor that
// the wait was sent with. After an error the page must not be used.
func ParsePage(payload []byte, from qmail.Cursor, page *Page) error {
	if len(payload) < pageHeaderSize {
		return tooShort(payload, "page")
	}
	truncated := payload[0]&flagTruncated != 0
	count := int(be.Uint16(payload[2:]))
	*page = Page{
		Entries:       page.Entries[:0],
		Total:         number(payload[4:]),
		Next:          qmail.Cursor(payload[8:]),
		CursorExpired: payload[0]&flagCursorExpired != 0,
	}
	rest := payload[pageHeaderSize:]
	last := from
	for i := range count {
		entry, after, err := cutEntry(rest)
		if err != nil {
			return fmt.Errorf("%w: entry %d of %d: %w", ErrReply, i+1, count, err)
		}
		repeatsCursor := entry.Cursor == from && !page.CursorExpired
		if entry.Cursor.IsZero() || repeatsCursor {
			return fmt.Errorf("%w: entry %d of %d does not follow the request's cursor", ErrReply, i+1, count)
		}
		page.Entries = append(page.Entries, entry)
		last = entry.Cursor
		rest = after
	}
	// A truncated page without entries would have its reader ask for the same page for ever.
	stuck := truncated && count == 0
	switch {
	case page.Next != last:
		return fmt.Errorf("%w: next_cursor is %s, not %s", ErrReply, page.Next, last)
	case page.Total < count, truncated != page.Truncated(), stuck:
		return fmt.Errorf("%w: it lists %d of %d Tells with truncated=%t", ErrReply, count, page.Total, truncated)
	case len(rest) > 0:
		return fmt.Errorf("%w: %d bytes follow the last of its %d records", ErrReply, len(rest), count)
	}
	return nil
}

// cutEntry reads the entry at the start of b.
func cutEntry(b []byte) (entry Entry, rest []byte, err error) {
	end := EntryHeaderSize
	if len(b) >= EntryHeaderSize {
		end += int(be.Uint16(b[30:])) // The record's length.
	}
	if len(b) < end {
		return Entry{}, nil, fmt.Errorf("the payload ends after %d of its bytes", len(b))
	}
	record, err := qmail.ParseRecord(b[EntryHeaderSize:end])
	if err != nil {
		return Entry{}, nil, err
	}
	return Entry{
		Cursor:    qmail.Cursor(b),
		Version:   qmail.Version(be.Uint32(b[16:])),
		Published: time.UnixMilli(int64(be.Uint64(b[20:]))),
		Acked:     b[28]&flagAcked != 0,
		Record:    record,
	}, b[end:], nil
}

// ParseInfo reads the payload of a beacon_status. It ignores what a newer server adds at the end.
func ParseInfo(b []byte) (Info, error) {
	if len(b) < infoSize {
		return Info{}, tooShort(b, "beacon_status")
	}
	return Info{
		Commands:       CommandSet(be.Uint32(b)),
		ServerTime:     time.UnixMilli(int64(be.Uint64(b[4:]))),
		Retained:       number(b[12:]),
		Unacked:        number(b[16:]),
		NewestCursor:   qmail.Cursor(b[20:]),
		MaxHold:        time.Duration(be.Uint16(b[36:])) * time.Second,
		Sweep:          time.Duration(be.Uint16(b[38:])) * time.Second,
		ParkedPolls:    int(be.Uint16(b[40:])),
		MaxParkedPolls: int(be.Uint16(b[42:])),
		MaxRecords:     int(be.Uint16(b[44:])),
		MaxAckEntries:  int(be.Uint16(b[46:])),
		MaxReplyBytes:  number(b[48:]),
		Retention:      time.Duration(be.Uint32(b[52:])) * time.Second,
		MaxTells:       number(b[56:]),
	}, nil
}

// ParseAckResults appends to dst the results in the payload of an ack that had sent entries.
func ParseAckResults(payload []byte, sent int, dst []qmail.AckResult) ([]qmail.AckResult, error) {
	if len(payload) != ackHeaderSize+sent || int(be.Uint16(payload)) != sent {
		return dst, fmt.Errorf("%w: it does not hold a result for each of %d acks", ErrReply, sent)
	}
	for _, result := range payload[ackHeaderSize:] {
		if qmail.AckResult(result) > qmail.OtherVersion {
			return dst, fmt.Errorf("%w: %d is not the result of an ack", ErrReply, result)
		}
		dst = append(dst, qmail.AckResult(result))
	}
	return dst, nil
}

// number reads four bytes without wrapping round where an int has 32 bits.
func number(b []byte) int { return int(min(uint64(be.Uint32(b)), math.MaxInt)) }

func tooShort(payload []byte, what string) error {
	return fmt.Errorf("%w: %d bytes are too few for a %s", ErrReply, len(payload), what)
}
