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
	chartWidth = 1080
	labelsEnd  = 570
	axisStart  = 585
	axisEnd    = 960
	chartTop   = 76
	rowHeight  = 24
)

// Chart draws the rows that have a verdict as an SVG picture. Bars start at parity on a
// logarithmic axis, and point right where the beacon is better, whatever the unit.
func (r *Report) Chart() string {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(row Row) bool { return row.Verdict != Met && row.Verdict != Missed })
	low, high := -1.0, 1.0
	for _, row := range rows {
		low = min(low, math.Floor(row.doublings(row.Ratio)), math.Floor(row.doublings(row.Target)))
		high = max(high, math.Ceil(row.doublings(row.Ratio)), math.Ceil(row.doublings(row.Target)))
	}
	x := func(doublings float64) float64 { return axisStart + (doublings-low)/(high-low)*(axisEnd-axisStart) }
	bottom := chartTop + len(rows)*rowHeight

	var svg canvas
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`+"\n", chartWidth, bottom+16)
	svg.box(0, 0, chartWidth, bottom+16, "#ffffff")
	svg.text(axisStart, 22, "start", "How many times better Beacon is")
	svg.text(axisStart, 40, "start", "Logarithmic scale. The black mark is the target.")
	for doublings := low; doublings <= high; doublings++ {
		svg.box(x(doublings), chartTop-4, 1, bottom-chartTop+8, "#dddddd")
		if high-low <= 10 || int(doublings)%2 == 0 {
			svg.text(x(doublings), chartTop-10, "middle", times(math.Exp2(doublings)))
		}
	}
	for i, row := range rows {
		y, end := chartTop+i*rowHeight, x(row.doublings(row.Ratio))
		svg.text(labelsEnd, y+16, "end", row.Measure+", against "+row.Other.Of)
		svg.box(min(x(0), end), y+5, max(1, math.Abs(end-x(0))), 14, map[Verdict]string{Met: "#3b7dbf", Missed: "#e08030"}[row.Verdict])
		svg.box(x(row.doublings(row.Target))-1, y+2, 2, 20, "#000000")
		svg.text(axisEnd+14, y+16, "start", times(math.Exp2(row.doublings(row.Ratio)))+" "+string(row.Verdict))
	}
	return svg.String() + "</svg>\n"
}

// doublings is the binary logarithm of how many times better a ratio is, within the axis's reach.
func (r Row) doublings(ratio float64) float64 {
	const reach = 10
	doublings := math.Log2(max(0, ratio))
	if r.Unit != PerSecond {
		doublings = -doublings
	}
	return min(max(doublings, -reach), reach)
}

type canvas struct{ strings.Builder }

func (c *canvas) box(x float64, y int, width float64, height int, fill string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, fill)
}

func (c *canvas) text(x float64, y int, anchor, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%d" text-anchor="%s" fill="#222222">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}
