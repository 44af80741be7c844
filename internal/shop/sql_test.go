package shop

import (
	"errors"
	"testing"

	"github.com/drover/drover/internal/testenv"
)

func TestSQLOriginsFindWhatWasStocked(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testenv.Database{"PostgreSQL": testenv.Postgres, "MariaDB": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			origin := SQL{DB: server.Open(t), Driver: server.Driver, Table: "products"}
			if err := origin.Stock(t.Context(), 3, "o'clock"); err != nil {
				t.Fatal(err)
			}
			if value, err := origin.Load(t.Context(), "o'clock"); err != nil || string(value) != string(madeUpValue("o'clock")) {
				t.Errorf("got %s, %v", value, err)
			}
			if _, err := origin.Load(t.Context(), "4"); !errors.Is(err, ErrNotFound) {
				t.Errorf("an absent id gives %v", err)
			}
		})
	}
}
