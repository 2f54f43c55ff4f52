package client

import "time"

// firstStreak is how many successes in a row raise a limit that was lowered only once, or has
// risen since.
const firstStreak = 8

// longestStreak bounds how rarely a limit is raised.
const longestStreak = 1024

// linkLimit is how much the link to a beacon was found to bear. It drops at a failure, and doubles
// after a run of successes, since the cause may have passed. Each failure doubles the first such
// run, so a lasting cause is tried ever more rarely.
type linkLimit[T int | time.Duration] struct {
	value     T   // Zero while there is no limit.
	successes int // In a row, since the limit was lowered.
	needed    int // The successes after which it first rises.
}

// of is the lesser of wanted and the limit.
func (l *linkLimit[T]) of(wanted T) T {
	if l.value == 0 {
		return wanted
	}
	return min(wanted, l.value)
}

func (l *linkLimit[T]) lower(to T) {
	if l.successes > 0 || l.needed == 0 { // Failures in a row have one cause.
		l.needed = min(max(2*l.needed, firstStreak), longestStreak)
	}
	l.value = to
	l.successes = 0
}

// succeeded notes that the link bore all that the limit allows of wanted.
func (l *linkLimit[T]) succeeded(wanted T) {
	if l.value == 0 {
		return
	}
	l.successes++
	if l.successes < l.needed || l.successes%firstStreak != 0 {
		return
	}
	l.value *= 2
	if l.value >= wanted {
		l.value = 0
	}
}
