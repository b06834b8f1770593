package main

import (
	"errors"
	"fmt"
	"image/color"
	"io"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// best returns the best score in a role.
func (r result) best(role role) (score, bool) {
	i := slices.IndexFunc(r.scores, func(s score) bool { return s.role == role })
	if i < 0 {
		return score{}, false
	}
	return r.scores[i], true
}

// ratio returns how many times better magpie did than the best rival.
func (r result) ratio() (float64, bool) {
	ours, ok1 := r.best(subject)
	theirs, ok2 := r.best(rival)
	return theirs.value / ours.value, ok1 && ok2 && ours.value > 0 && theirs.value > 0
}

func (s score) String() string { return s.name + " " + figure(s.value) }

func figure(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func printHeader(w io.Writer) {
	must(fmt.Fprint(w, "| Work | Unit | magpie | Best rival | Ratio | Others | Line |\n|---|---|--:|--:|--:|---|--:|\n"))
}

func printResult(w io.Writer, r result) {
	var ours, theirs, ratio string
	var others []string
	for _, s := range r.scores {
		switch {
		case s.role == subject:
			ours = figure(s.value)
		case s.role == rival && theirs == "":
			theirs = s.String()
		case s.role == reference:
			others = append(others, "*"+s.String()+"*")
		default:
			others = append(others, s.String())
		}
	}
	if x, ok := r.ratio(); ok {
		ratio = fmt.Sprintf("%.2fx", x)
	}
	must(fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %.0f |\n", r.name, r.unit, ours, theirs, ratio, strings.Join(others, ", "), r.line))
}

// drawChart draws each row's ratio as a bar from 1x, on a logarithmic axis.
func drawChart(path string, results []result) error {
	p := plot.New()
	p.Title.Text = "magpie against the best rival in each row"
	p.X.Label.Text = "times better (left of 1x: magpie loses)"
	p.X.Scale = plot.LogScale{}
	var names []string
	var labels plotter.XYLabels
	for _, r := range slices.Backward(results) {
		x, ok := r.ratio()
		if !ok {
			continue
		}
		y := float64(len(names))
		bar := must(plotter.NewLine(plotter.XYs{{X: 1, Y: y}, {X: x, Y: y}}))
		bar.Width, bar.Color = vg.Points(9), color.RGBA{R: 38, G: 102, B: 168, A: 255}
		if x < 1 {
			bar.Color = color.RGBA{R: 204, G: 85, A: 255}
		}
		p.Add(bar)
		rival, _ := r.best(rival)
		names = append(names, r.name)
		labels.XYs = append(labels.XYs, plotter.XY{X: max(x, 1), Y: y})
		labels.Labels = append(labels.Labels, fmt.Sprintf("%.2fx %s", x, rival.name))
	}
	if len(names) == 0 {
		return errors.New("no row has a ratio to draw")
	}
	text := must(plotter.NewLabels(labels))
	text.Offset.X = vg.Points(4)
	for i := range text.TextStyle {
		text.TextStyle[i].YAlign = draw.YCenter
	}
	p.Add(text, must(plotter.NewLine(plotter.XYs{{X: 1, Y: -1}, {X: 1, Y: float64(len(names))}})))
	p.NominalY(names...)
	var ticks plot.ConstantTicks
	for _, x := range []float64{0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500} {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%gx", x)})
	}
	p.X.Tick.Marker = ticks
	p.X.Min = min(p.X.Min, 0.5)
	return p.Save(10*vg.Inch, vg.Inch+vg.Points(14*float64(len(names))), path)
}
