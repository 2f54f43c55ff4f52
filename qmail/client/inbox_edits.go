package client

import "github.com/beacon/beacon/qmail"

// latestEdit is the form of an edited Tell that was added last, which is the one the user holds.
//
// Bytes that the inbox has already may be a sender's edit back to them, or only a beacon that lags
// or was restored. They are an edit if their beacon held this form and has since moved on.
type latestEdit struct {
	File string `json:"file"`
	// Versions has the beacons that hold this form, with the number that each gave it.
	Versions map[qmail.RAIDA]qmail.Version `json:"versions"`
}

func (s *inboxState) setLatestEdit(tell Tell, name string) {
	if s.Edits == nil {
		s.Edits = map[tellID]latestEdit{}
	}
	latest := latestEdit{File: name, Versions: map[qmail.RAIDA]qmail.Version{}}
	latest.note(tell, name)
	s.Edits[idOf(name)] = latest
}

// replacedBy reports whether a Tell, whose file is name, is a later edit than this one.
func (e latestEdit) replacedBy(tell Tell, name string) bool {
	version, held := e.Versions[tell.Beacon]
	return held && name != e.File && tell.Version > version
}

// note records whether the Tell's beacon holds this form, and reports whether that is news.
func (e latestEdit) note(tell Tell, name string) (changed bool) {
	if e.Versions == nil || tell.Version == 0 { // Never edited, or listed by Ping or Peek.
		return false
	}
	before := e.Versions[tell.Beacon]
	if name == e.File {
		e.Versions[tell.Beacon] = tell.Version
	} else {
		delete(e.Versions, tell.Beacon)
	}
	return e.Versions[tell.Beacon] != before
}
