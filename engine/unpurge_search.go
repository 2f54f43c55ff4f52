package engine

// The search for purged Tells
//
// Only the log knows what was purged: each purge event lists GUIDs with the offsets of their publications.
// They may be more than fit in memory, so the search returns them in pages, and reads the purges once for each.
//
//   - The Tells are divided into pages by mailbox, and then by publication. So a mailbox gets its Tells in
//     their old order, and only a page's last mailbox can go on in the next.
//   - Within a page they are in the order of the log, so that the recipients of one publication are neighbours.
//   - A later purge of the same GUID in the same mailbox replaces an earlier one, whichever page it belongs
//     to. So no page has a Tell that another has, or a version that was outdated.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/qmail"
)

// purgedPerPage is what a page is cut back to when it has grown to twice that.
const purgedPerPage = 1 << 16

// maxGapInSpan is how many bytes of other events a later reading goes through, rather than begin another span.
const maxGapInSpan = 1 << 20

// purgedDelivery is one Tell that one mailbox lost.
type purgedDelivery struct {
	tellInMailbox
	publication   Offset
	purgedAtMilli int64
}

type tellInMailbox struct {
	mailbox qmail.Mailbox
	guid    qmail.GUID
}

func byMailbox(a, b purgedDelivery) int {
	return cmp.Or(event.CompareMailboxes(a.mailbox, b.mailbox), cmp.Compare(a.publication, b.publication))
}

func byPublication(a, b purgedDelivery) int {
	return cmp.Or(cmp.Compare(a.publication, b.publication), event.CompareMailboxes(a.mailbox, b.mailbox))
}

// purgeSearch applies every filter of an Unpurge but Before, which must judge only a Tell's last purge.
type purgeSearch struct {
	log          *event.Log
	filter       *Unpurge
	horizon      Offset
	publications purgedPublications
	progress     *progressMeter
	perPage      int

	spans    []event.Span   // What the next reading goes through: at first the log, and then where it has purges.
	pages    int            // How many were returned.
	after    purgedDelivery // Where the latest page ended, by mailbox.
	finished bool
	total    int64 // About how many Tells all pages have.

	// The page that is being collected.
	page  map[tellInMailbox]purgedDelivery
	isCut bool
	last  purgedDelivery // If it is cut, nothing after this belongs to it.
}

func newPurgeSearch(parts *commit.Parts, filter *Unpurge, end Offset, perPage int, progress *progressMeter) *purgeSearch {
	horizon := parts.Projection.Horizon() // A purge before it has only Tells that have expired.
	from := max(horizon, parts.Log.ScanStart(0), parts.Log.StartOfTime(filter.PurgedSince))
	return &purgeSearch{
		log:          parts.Log,
		filter:       filter,
		horizon:      horizon,
		publications: purgedPublications{log: parts.Log},
		progress:     progress,
		perPage:      perPage,
		spans:        []event.Span{{From: from, To: end}},
		page:         map[tellInMailbox]purgedDelivery{},
	}
}

// nextPage may return an empty page before the search has finished.
func (s *purgeSearch) nextPage(ctx context.Context) ([]purgedDelivery, error) {
	clear(s.page)
	s.isCut = false
	if err := s.readPurges(ctx); err != nil {
		return nil, err
	}
	s.pages++
	s.after = s.last
	s.finished = !s.isCut
	if s.pages == 1 && s.finished {
		s.total = int64(len(s.page))
	}
	return slices.SortedFunc(maps.Values(s.page), byPublication), nil
}

// readPurges passes over damage. The Tells of a purge event that cannot be read are not found.
func (s *purgeSearch) readPurges(ctx context.Context) error {
	var withPurges []event.Span
	for _, span := range s.spans {
		err := s.log.Scan(span, func(ev *Event, end Offset) error {
			if s.pages == 0 {
				s.progress.advance(searchingLog, int64(end-span.From), int64(span.To-span.From))
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if !s.concerns(ev) {
				return nil
			}
			withPurges = extendSpans(withPurges, event.Span{From: ev.Offset, To: end})
			return s.addPurge(ev)
		}, nil)
		if err != nil {
			return err
		}
	}
	s.spans = withPurges
	return nil
}

func (s *purgeSearch) concerns(ev *Event) bool {
	if ev.Kind != PurgeEvent || ev.Time.Before(s.filter.PurgedSince) {
		return false
	}
	return s.filter.AllMailboxes || ev.Mailbox == s.filter.Mailbox
}

func extendSpans(spans []event.Span, next event.Span) []event.Span {
	if len(spans) == 0 || next.From-spans[len(spans)-1].To > maxGapInSpan {
		return append(spans, next)
	}
	spans[len(spans)-1].To = next.To
	return spans
}

func (s *purgeSearch) addPurge(ev *Event) error {
	for _, purged := range ev.Purged {
		if s.filter.GUID != nil && purged.GUID != *s.filter.GUID {
			continue
		}
		if s.pages == 0 {
			s.total++
		}
		tell := purgedDelivery{tellInMailbox{ev.Mailbox, purged.GUID}, purged.Publication, ev.Time.UnixMilli()}
		if err := s.add(tell); err != nil {
			return err
		}
	}
	return nil
}

func (s *purgeSearch) add(tell purgedDelivery) error {
	_, replaces := s.page[tell.tellInMailbox]
	belongs := s.belongsToPage(tell) && !s.isTooLate(tell)
	if !replaces && !belongs {
		return nil
	}
	fromOther, err := s.isFromOtherSender(tell)
	if err != nil || fromOther {
		return err
	}
	if !belongs {
		delete(s.page, tell.tellInMailbox)
		return nil
	}
	s.page[tell.tellInMailbox] = tell
	if len(s.page) >= 2*s.perPage {
		s.cutPage()
	}
	return nil
}

// isTooLate is for a purge that must hold. It still replaces an earlier one.
func (s *purgeSearch) isTooLate(tell purgedDelivery) bool {
	until := s.filter.PurgedUntil
	return !until.IsZero() && !time.UnixMilli(tell.purgedAtMilli).Before(until)
}

func (s *purgeSearch) belongsToPage(tell purgedDelivery) bool {
	inEarlierPage := s.pages > 0 && byMailbox(tell, s.after) <= 0
	inLaterPage := s.isCut && byMailbox(tell, s.last) > 0
	return !inEarlierPage && !inLaterPage
}

// isFromOtherSender is false for a Tell whose publication is gone.
func (s *purgeSearch) isFromOtherSender(tell purgedDelivery) (bool, error) {
	if s.filter.Sender == nil {
		return false, nil
	}
	publication, err := s.publications.read(tell.publication, s.horizon)
	if publication == nil {
		return false, err
	}
	return publication.Record.Sender() != *s.filter.Sender, nil
}

// cutPage leaves all but the first Tells to later pages.
func (s *purgeSearch) cutPage() {
	tells := slices.SortedFunc(maps.Values(s.page), byMailbox)
	for _, tell := range tells[s.perPage:] {
		delete(s.page, tell.tellInMailbox)
	}
	s.isCut = true
	s.last = tells[s.perPage-1]
}

// purgedPublications reads the publications that purges name, and remembers the latest.
type purgedPublications struct {
	log   *event.Log
	event Event // Its Offset is zero if there is none.
	buf   []byte
}

// read returns nil for a publication that has expired or is damaged. The event is valid until the next call.
func (p *purgedPublications) read(at, horizon Offset) (*Event, error) {
	if at < horizon {
		return nil, nil
	}
	if p.event.Offset == at {
		return &p.event, nil
	}
	p.event.Offset = 0
	used, readable, err := p.log.ReadPurged(at, &p.event, p.buf)
	p.buf = used
	if !readable {
		return nil, err
	}
	return &p.event, nil
}
