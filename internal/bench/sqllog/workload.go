package sqllog

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	statementsPerSecond = 5000
	connections         = 48
	ids                 = 5_000_000
	zipfExponent        = 1.01
	rareShare           = 0.1
)

// shape is a statement whose holes are marked %i (an id), %s (a string) or %l (a list of ids).
type shape struct {
	weight int
	sql    string
}

func commonShapes() []shape {
	return []shape{
		{30, "SELECT id, name, price, stock FROM products WHERE id = %i"},
		{10, "SELECT display_key, payload FROM product_display WHERE display_key = %s"},
		{10, "select u1_0.id,u1_0.created_at,u1_0.email,u1_0.locale,u1_0.name,u1_0.status from users u1_0 where u1_0.id=%i"},
		{8, "SELECT id, name FROM products WHERE id IN (%l)"},
		{8, "SELECT o.id, o.total, i.product_id, i.quantity\n  FROM orders o\n  JOIN order_items i ON i.order_id = o.id\n" +
			" WHERE o.user_id = %i AND o.status <> 'cancelled'\n ORDER BY o.created_at DESC\n LIMIT 20"},
		{6, "/* controller='reviews',action='index' */ SELECT count(*), avg(stars) FROM reviews WHERE product_id = %i"},
		{5, "UPDATE carts SET note = %s, updated_at = now() WHERE user_id = %i"},
		{5, "INSERT INTO page_views (user_id, product_id, referrer) VALUES (%i, %i, %s)"},
		{2, "DELETE FROM sessions WHERE token = %s"},
		{3, "BEGIN"},
		{3, "COMMIT"},
		{2, "SELECT 1"},
	}
}

// rareShapes are the long tail that an ORM writes.
func rareShapes() []string {
	var shapes []string
	for _, table := range strings.Fields("brands coupons invoices parcels payments refunds sellers stores tags wishlists") {
		for _, column := range strings.Fields("id owner_id parent_id region_id batch_id") {
			for _, rest := range []string{"", " AND deleted_at IS NULL", " AND state = %s", " ORDER BY id LIMIT 50"} {
				shapes = append(shapes, fmt.Sprintf("SELECT t.id, t.name, t.state FROM %s t WHERE t.%s = %%i%s", table, column, rest))
			}
		}
	}
	return shapes
}

// execution is one statement of the workload.
type execution struct {
	start    time.Time
	duration time.Duration
	conn     int
	rows     int
	shape    string
}

type workload struct {
	rand         *rand.Rand
	zipf         *rand.Zipf
	common, rare []string
	now          time.Time
}

func newWorkload() *workload {
	r := rand.New(rand.NewPCG(1, 2))
	w := &workload{
		rand: r, zipf: rand.NewZipf(r, zipfExponent, 1, ids), rare: rareShapes(),
		now: time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC),
	}
	for _, s := range commonShapes() {
		for range s.weight {
			w.common = append(w.common, s.sql)
		}
	}
	return w
}

func (w *workload) next() execution {
	w.now = w.now.Add(time.Duration(w.rand.ExpFloat64() * float64(time.Second) / statementsPerSecond))
	shapes := w.common
	if w.rand.Float64() < rareShare {
		shapes = w.rare
	}
	e := execution{
		start: w.now, duration: time.Duration(40+w.rand.ExpFloat64()*300) * time.Microsecond,
		conn: 4000 + w.rand.IntN(connections), shape: shapes[w.rand.IntN(len(shapes))],
	}
	if strings.Contains(e.shape, "SELECT") || strings.HasPrefix(e.shape, "select") {
		e.rows = min(w.rand.IntN(30), 1)
	}
	return e
}

// fill returns a shape's SQL, with what place returns for each of the values that it draws.
func (w *workload) fill(shape string, place func(value string, text bool) string) string {
	var sql strings.Builder
	for {
		before, after, found := strings.Cut(shape, "%")
		sql.WriteString(before)
		if !found {
			return sql.String()
		}
		switch after[0] {
		case 's':
			words := [...]string{"home:", "sale:spring:", "https://shop.example/search?q=boots&page=", "O'Brien ", "상품-"}
			sql.WriteString(place(words[w.rand.IntN(len(words))]+w.id(), true))
		case 'l':
			for range w.rand.IntN(12) {
				sql.WriteString(place(w.id(), false) + ", ")
			}
			fallthrough
		default:
			sql.WriteString(place(w.id(), false))
		}
		shape = after[1:]
	}
}

func (w *workload) id() string { return strconv.FormatUint(1+w.zipf.Uint64(), 10) }
