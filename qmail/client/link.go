package client

import "time"

// firstPatience is how many successes in a row raise a limit that was lowered only once, or has
// risen since.
const firstPatience = 8

// linkLimit is how much the link to a beacon was found to bear. It drops at a failure, and doubles
// after a run of successes, since the cause may have passed. Each failure doubles the first such
// run, so a lasting cause is tried ever more rarely.
type linkLimit[T int | time.Duration] struct {
	value     T // Zero while there is no limit.
	successes int
	patience  int
}

// of is the lesser of wanted and the limit.
func (l *linkLimit[T]) of(wanted T) T {
	if l.value == 0 {
		return wanted
	}
	return min(wanted, l.value)
}

func (l *linkLimit[T]) lower(to T) {
	if l.successes > 0 || l.patience == 0 { // Failures in a row have one cause.
		l.patience = min(max(2*l.patience, firstPatience), 1024)
	}
	l.value, l.successes = to, 0
}

// succeeded notes that the link bore all that the limit allows of wanted.
func (l *linkLimit[T]) succeeded(wanted T) {
	if l.value == 0 {
		return
	}
	if l.successes++; l.successes >= l.patience && l.successes%firstPatience == 0 {
		if l.value *= 2; l.value >= wanted {
			l.value = 0
		}
	}
}
