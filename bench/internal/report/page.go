package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// block is a part of a Markdown page that holds results:
//
//	<!-- results KIND: ROW ROW ... -->
//	what is replaced
//	<!-- end -->
var block = regexp.MustCompile(`(?s)(<!-- results (\w+):([^>]*)-->)(.*?)<!-- end -->`)

const blockStart = "<!-- results "

// Page is a page of the manual with a report's figures in it.
type Page struct {
	Text    string
	Summary *Report  // The rows of its summary.
	Missing []string // Rows that it names and the report lacks. They are left out.
}

// Fill replaces what each block of a page holds by the table of its kind:
//
//	summary  the medians of both sides, and how many times better Beacon is
//	details  the same with the least and greatest
//	ratios   only how many times better
//	figures  only Beacon's side
//	setup    the machine and the servers; it names no rows
func (r *Report) Fill(text string) (Page, error) {
	page := Page{Summary: &Report{}}
	rest := text
	for {
		at := block.FindStringSubmatchIndex(rest)
		if at == nil {
			break
		}
		part := func(group int) string { return rest[at[2*group]:at[2*group+1]] }
		if strings.Contains(part(4), blockStart) {
			return Page{}, fmt.Errorf("%s has no <!-- end -->", part(1))
		}
		rows, missing := r.pick(strings.Fields(part(3)))
		content, err := r.blockOf(part(2), rows)
		if err != nil {
			return Page{}, err
		}
		if part(2) == "summary" {
			page.Summary.Rows = append(page.Summary.Rows, rows...)
		}
		page.Missing = append(page.Missing, missing...)
		page.Text += rest[:at[0]] + part(1) + "\n\n" + content + "\n<!-- end -->"
		rest = rest[at[1]:]
	}
	if page.Text == "" || strings.Contains(rest, blockStart) {
		return Page{}, fmt.Errorf("results go between %sKIND: ROWS --> and <!-- end -->, and one of the two is missing", blockStart)
	}
	page.Text += rest
	return page, nil
}

func (r *Report) pick(names []string) (rows []Row, missing []string) {
	for _, name := range names {
		if i := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Name == name }); i >= 0 {
			rows = append(rows, r.Rows[i])
		} else {
			missing = append(missing, name)
		}
	}
	return rows, missing
}

func (r *Report) blockOf(kind string, rows []Row) (string, error) {
	table := [][]string{{"Measure", "Beacon", "Against", "Times better"}}
	for _, row := range rows {
		format := row.Unit.spread
		if kind == "summary" {
			format = func(f Figure) string { return row.Unit.Format(f.Median) }
		}
		cells := row.cells(format)
		if row.compared() {
			cells[3] = row.standing()
		}
		if kind == "ratios" {
			cells[2] = row.Other.Of
		}
		table = append(table, cells)
	}
	for i, cells := range table {
		switch kind {
		case "summary", "details":
		case "ratios":
			table[i] = slices.Delete(cells, 1, 2)
		case "figures":
			table[i] = cells[:2]
		case "setup":
			servers := slices.DeleteFunc(r.peerTable(), func(cells []string) bool { return cells[0] == "baseline" })
			return r.machines() + "\n" + markdown(servers), nil
		default:
			return "", fmt.Errorf("there are no results of the kind %q: choose among summary, details, ratios, figures and setup", kind)
		}
	}
	if len(rows) == 0 {
		return "Not measured.\n", nil
	}
	return markdown(table), nil
}

// rough is how many times better ours is, to the two digits that repeat from run to run.
func (r Row) rough() float64 { return rounded(r.TimesBetter, 2) }

func (r Row) standing() string {
	if r.rough() < 1 {
		return times(r.rough()) + " (worse)"
	}
	return times(r.rough())
}
