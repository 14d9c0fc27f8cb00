//go:build dataimage

package executor

import (
	"strings"
	"testing"
)

// It needs the image of `scripts/image.sh data`, which `make up` doesn't build, and so has a build tag.
func TestDataImageDoesItsWorkWithinTheDefaultLimits(t *testing.T) {
	c := newCompany(t, newPool(t, func(cfg *Config) { cfg.Image = "dashback-sandbox:data" }))
	for _, s := range []step{
		prints(`for t in `+strings.Join(c.pool.Tools(), " ")+`; do type $t >/dev/null 2>&1 || python3 -c "import $t" || exit; done`, ""),
		prints(python(`import pandas
pandas.DataFrame({"month": ["Jan", "Feb"], "sales": [3, 5]}).to_excel("sales.xlsx", index=False)`), ""),
		prints(python(`import pandas
figure = pandas.read_excel("sales.xlsx").plot.bar(x="month", title="Café sales").figure
figure.savefig("chart.png"); figure.savefig("chart.pdf")`)+`; file -b --mime-type chart.png; pdftotext chart.pdf - | grep Café`, "image/png\nCafé sales\n"),
		prints(`seq 2500000 | gawk 'BEGIN { print "id,customer,day,amount" } { printf "%d,customer number %d,2024-01-01,%d\n", $1, $1 % 5000, $1 % 100 }' >big.csv
			echo $(($(stat -c %s big.csv) > 100 << 20))`, "1\n"),
		prints(python(`import pandas; print(pandas.read_csv("big.csv").amount.sum())`), "123750000\n"),
		prints(`sqlite3 big.db '.import --csv big.csv t' 'SELECT sum(amount) FROM t' && zip -q charts.zip chart.*`, "123750000\n"),
	} {
		r := c.run(s.Command)
		s.check(t, r)
		t.Logf("%.60q took %s and %s", s.Script, r.Duration, r.PeakMemory)
	}
}
