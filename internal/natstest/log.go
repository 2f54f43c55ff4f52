package natstest

import "fmt"

// fatalLog is a NATS logger that keeps the first fatal error and drops everything else.
type fatalLog struct{ first chan error }

func newFatalLog() fatalLog { return fatalLog{first: make(chan error, 1)} }

func (l fatalLog) Fatalf(format string, args ...any) {
	select {
	case l.first <- fmt.Errorf(format, args...):
	default:
	}
}

func (fatalLog) Noticef(string, ...any) {}
func (fatalLog) Warnf(string, ...any)   {}
func (fatalLog) Errorf(string, ...any)  {}
func (fatalLog) Debugf(string, ...any)  {}
func (fatalLog) Tracef(string, ...any)  {}
