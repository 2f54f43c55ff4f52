package tally

// openHour adds up closed minutes. It is not safe for concurrent use.
type openHour struct {
	sketch *sketch
	// These are the sums of the minutes' own, which also cover what those had forgotten.
	total, margin uint64
}

func (h *openHour) add(minute Ranking) {
	h.total += minute.Total
	h.margin += minute.Margin
	for _, rank := range minute.Ranks {
		h.sketch.add(rank.Mailbox, rank.Count)
	}
}

func (h *openHour) read() Ranking {
	held := h.sketch.read()
	return Ranking{Total: h.total, Ranks: held.Ranks, Margin: h.margin + held.Margin}
}

func (h *openHour) drain() Ranking {
	hour := h.read()
	h.sketch.drain()
	*h = openHour{sketch: h.sketch}
	return hour
}
