package exporter

import (
	"regexp"
	"testing"

	"github.com/drover/drover/report"
)

func TestAlertsLearnThePagesAddress(t *testing.T) {
	for external, want := range map[string]string{
		"":                                      "",
		"https://drover.example":                `drover_page_info{url="https://drover.example/"} 1`,
		"http://[::1]:8080/my cache//":          `drover_page_info{url="http://[::1]:8080/my%20cache/"} 1`,
		"https://me:sesame@ops.example/a?t=1#b": `drover_page_info{url="https://ops.example/a/"} 1`,
	} {
		h, err := NewHandler(Options{Report: func() *report.Report { return ordinary(1000) }, ExternalURL: external})
		if err != nil {
			t.Fatal(err)
		}
		if got := regexp.MustCompile(`(?m)^drover_page_info.*`).FindString(scraped(h)); got != want {
			t.Errorf("%q gives %q", external, got)
		}
	}
}
