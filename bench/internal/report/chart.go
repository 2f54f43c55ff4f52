package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartTop   = 62
	rowHeight  = 26
	letterWide = 7.2 // On average.
	axisWidth  = 400
	margin     = 56 // On both sides of the axis, for the figure at a bar's end.
)

// Chart draws the rows that compare two figures as an SVG picture. Bars start at parity on a
// logarithmic axis, and point right where the beacon is better, whatever the unit.
func (r *Report) Chart() string {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(row Row) bool { return row.TimesBetter == 0 })
	low := -1.0
	high := 1.0
	letters := 0
	for _, row := range rows {
		low = min(low, math.Floor(row.doublings()))
		high = max(high, math.Ceil(row.doublings()))
		letters = max(letters, len(row.label()))
	}
	labelsEnd := 12 + letterWide*float64(letters)
	x := func(doublings float64) float64 { return labelsEnd + margin + (doublings-low)/(high-low)*axisWidth }
	width := x(high) + margin
	bottom := chartTop + len(rows)*rowHeight

	var svg canvas
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0[1]f" height="%[2]d" viewBox="0 0 %.0[1]f %[2]d" font-family="sans-serif" font-size="13">`+"\n", width, bottom+16)
	svg.box(0, 0, width, bottom+16, "#ffffff")
	svg.text(x((low+high)/2), 24, "middle", "How many times better Beacon is. Below 1× it is worse.")
	for doublings := low; doublings <= high; doublings++ {
		svg.box(x(doublings), chartTop-4, 1, bottom-chartTop+8, "#e4e4e4")
		if high-low <= 8 || int(doublings)%2 == 0 {
			svg.text(x(doublings), chartTop-10, "middle", times(math.Exp2(doublings)))
		}
	}
	for i, row := range rows {
		y := chartTop + i*rowHeight
		end := x(row.doublings())
		colour := "#3b7dbf"
		figureAt := end + 6
		anchor := "start"
		if row.rough() < 1 {
			colour = "#e08030"
			figureAt = end - 6
			anchor = "end"
		}
		svg.text(labelsEnd, y+17, "end", row.label())
		svg.box(min(x(0), end), y+5, math.Abs(end-x(0)), 16, colour)
		svg.text(figureAt, y+17, anchor, times(row.rough()))
	}
	svg.box(x(0), chartTop-4, 1, bottom-chartTop+8, "#222222")
	return svg.String() + "</svg>\n"
}

func (r Row) label() string { return r.Measure + " (" + r.Other.Of + ")" }

// doublings is the binary logarithm of how many times better ours is, within the axis's reach.
func (r Row) doublings() float64 {
	const reach = 10
	return min(max(math.Log2(r.rough()), -reach), reach)
}

type canvas struct{ strings.Builder }

func (c *canvas) box(x float64, y int, width float64, height int, fill string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, fill)
}

func (c *canvas) text(x float64, y int, anchor, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%d" text-anchor="%s" fill="#222222">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}
