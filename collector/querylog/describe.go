package querylog

// Description is what a Reader has found out about its log.
type Description struct {
	// Format names the format, and is empty if no record has been read.
	Format                 string
	PostgreSQL, CountsRows bool
	// ZoneAssumed says which zone was assumed, if one had to be.
	ZoneAssumed string
}

// Describe may be called once Run has returned.
func (r *Reader) Describe() Description {
	d := Description{ZoneAssumed: r.out.clock.remedy}
	if r.out.current == nil {
		return d
	}
	switch f := r.out.current.format.(type) {
	case *postgres:
		d.Format, d.PostgreSQL = "PostgreSQL stderr or syslog", true
		if f.csv.rest != nil {
			d.Format = "PostgreSQL csvlog"
		} else if f.json.fields.severity != nil {
			d.Format = "PostgreSQL jsonlog"
		}
	case *mysqlLog:
		d.CountsRows = f.kind == mysqlSlow
		d.Format = "MySQL or MariaDB " + [...]string{mysqlUndecided: "log", mysqlGeneral: "general log", mysqlSlow: "slow log"}[f.kind]
	}
	return d
}
