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

// best returns the best score in a role, or one with no rounds.
func (r result) best(role role) score {
	i := slices.IndexFunc(r.scores, func(s score) bool { return s.role == role })
	if i < 0 {
		return score{}
	}
	return r.scores[i]
}

// ratios returns how many times better magpie did than the best rival, round by
// round. Runs that are close in time are the likeliest to have met the same noise.
func (r result) ratios() (ratios []float64) {
	ours, theirs := r.best(subject), r.best(rival)
	for i := range min(len(ours.rounds), len(theirs.rounds)) {
		if ours.rounds[i] > 0 && theirs.rounds[i] > 0 {
			ratios = append(ratios, theirs.rounds[i]/ours.rounds[i])
		}
	}
	return ratios
}

func (s score) String() string { return s.name + " " + figure(s.value) }

func figure(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	if v < 1 {
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func printHeader(w io.Writer) {
	must(fmt.Fprint(w, "| Work | Unit | magpie | Best rival | Ratio | Range | Others | Line |\n|---|---|--:|--:|--:|--:|---|--:|\n"))
}

func printResult(w io.Writer, r result) {
	var ours, theirs, ratio, spread string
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
	if x := r.ratios(); x != nil {
		ratio, spread = figure(quantile(x, 0.5))+"x", figure(slices.Min(x))+"–"+figure(slices.Max(x))
	}
	must(fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s | %.0f |\n", r.name, r.unit, ours, theirs, ratio, spread, strings.Join(others, ", "), quantile(r.trips, 0.5)))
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
		ratios := r.ratios()
		if ratios == nil {
			continue
		}
		x, y := quantile(ratios, 0.5), float64(len(names))
		bar := must(plotter.NewLine(plotter.XYs{{X: 1, Y: y}, {X: x, Y: y}}))
		bar.Width, bar.Color = vg.Points(9), color.RGBA{R: 38, G: 102, B: 168, A: 255}
		if x < 1 {
			bar.Color = color.RGBA{R: 204, G: 85, A: 255}
		}
		p.Add(bar)
		names = append(names, r.name)
		labels.XYs = append(labels.XYs, plotter.XY{X: max(x, 1), Y: y})
		labels.Labels = append(labels.Labels, figure(x)+"x "+r.best(rival).name)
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
	p.X.Min, p.X.Max = min(p.X.Min, 0.5)/1.5, p.X.Max*1.5
	return p.Save(10*vg.Inch, vg.Inch+vg.Points(14*float64(len(names))), path)
}
