package watch

// deadlineHeap is a heap.Interface with the earliest deadline first. It keeps each watch's heapIndex true.
type deadlineHeap[Arrivals any] []*Watch[Arrivals]

func (h deadlineHeap[Arrivals]) Len() int           { return len(h) }
func (h deadlineHeap[Arrivals]) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h deadlineHeap[Arrivals]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex = i
	h[j].heapIndex = j
}

func (h *deadlineHeap[Arrivals]) Push(x any) {
	w := x.(*Watch[Arrivals])
	w.heapIndex = len(*h)
	*h = append(*h, w)
}

func (h *deadlineHeap[Arrivals]) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	w.heapIndex = notParked
	(*h)[last] = nil
	*h = (*h)[:last]
	return w
}
