package fingerprint

import "strings"

// term is a name with all its dotted parts, a keyword, a value, a row of operators, or one other mark.
type term struct {
	text  string
	lower string
	// at is where it starts in the shape.
	at int
	// parts holds a name's parts in lower case and without quotes. A keyword has none.
	parts   []string
	quoted  bool
	keyword bool
}

func (t *term) isName() bool { return len(t.parts) > 0 }

func (t *term) end() int { return t.at + len(t.text) }

func (t *term) isOperator() bool { return t.text != "" && strings.IndexByte(operators, t.text[0]) >= 0 }

func (t *term) compares() bool {
	return comparisons[t.lower] || t.isOperator() && strings.ContainsAny(t.text, "=<>~|&") && t.text != "::"
}

const operators = "<>=!~@-+*/%^|&#:"

// terms is a shape, cut up as far as end. Its buffers serve one shape after another.
type terms struct {
	shape string
	mysql bool
	list  []term
	parts []string
	end   int
}

// read cuts up at most maxWords of a shape.
func (ts *terms) read(shape, lower string, mysql bool) {
	*ts = terms{shape: shape, mysql: mysql, list: ts.list[:0], parts: ts.parts[:0], end: len(shape)}
	for i := 0; i < len(shape); {
		if len(ts.list) == maxWords {
			ts.end = i
			return
		}
		if shape[i] == ' ' {
			i++
			continue
		}
		t, firstPart := term{at: i}, len(ts.parts)
		for i < len(shape) && isName(shape[i:]) {
			start := i
			if quote := shape[i]; wordBytes[quote] {
				for i < len(shape) && wordBytes[shape[i]] {
					i++
				}
			} else {
				t.quoted = true
				for i < len(shape) && shape[i] == quote { // a doubled quote goes on
					name, _, _ := strings.Cut(shape[i+1:], string(quote))
					i = min(i+len(name)+2, len(shape))
				}
			}
			ts.parts = append(ts.parts, strings.Trim(lower[start:i], "\"`"))
			if i+1 >= len(shape) || shape[i] != '.' || !isName(shape[i+1:]) {
				break
			}
			i++
		}
		if i == t.at {
			// To MySQL, @ begins a variable.
			for i < len(shape) && strings.IndexByte(operators, shape[i]) >= 0 && (!mysql || shape[i] != '@') {
				i++
			}
		}
		i = max(i, t.at+1)
		t.text, t.lower, t.parts = shape[t.at:i], lower[t.at:i], ts.parts[firstPart:]
		if keywords[t.lower] {
			t.parts, t.keyword = nil, true
		}
		ts.list = append(ts.list, t)
	}
}

func setOf(lists ...string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(strings.Join(lists, " ")) {
		set[word] = true
	}
	return set
}

const (
	// These begin the statements whose names are those of tables, columns and the like.
	tableVerbList = `select with table values insert update delete replace merge call execute explain prepare deallocate declare fetch
		close copy load truncate lock unlock analyze vacuum optimize refresh reindex describe desc show use savepoint release rollback`
	// These do the same after CREATE, ALTER or DROP.
	tableObjectList = `table index view sequence schema function procedure trigger extension`
	// These end a value.
	clauseWordList = `select from where and or not on having when end as join left right inner full cross natural group order by union except
		intersect returning set into using for window update do over filter asc desc`
	// A value follows a comparison, or any of these.
	comparisonList = `like ilike rlike regexp between escape against limit offset interval zone separator then else default`
)

var (
	tableVerbs, tableObjects = setOf(tableVerbList), setOf(tableObjectList)
	clauseWords, comparisons = setOf(clauseWordList), setOf(comparisonList)

	keywords = setOf(tableVerbList, tableObjectList, clauseWordList, comparisonList, `
		abort all alter any array at authorization begin binary both cascade case chain character characteristics checkpoint collate
		comment commit committed conflict consistent constraints create current_catalog current_date current_role current_schema
		current_time current_timestamp current_user database date deferrable deferred discard distinct drop duplicate enum
		exists false flush global grant identified if immediate in is isolation key kill leading level listen local localtime localtimestamp
		login names no nothing notify null only option password prepared privileges read rename repeatable reset revoke role row
		serializable session session_user similar snapshot some start statement system tables time timestamp timestamptz to
		trailing transaction true type uncommitted unlisten user utc_timestamp value work write xa
		second minute hour day week month year div mod xor first next rows nulls last varying share mode boolean language`)

	// columnFunctions mostly have a column for their first argument.
	columnFunctions = setOf(`count sum min max avg lower upper coalesce ifnull nullif cast length trim round abs unnest array_agg
		json_agg jsonb_agg string_agg group_concat json_extract`)
	// A list of columns, not of arguments, follows a name after one of these.
	beforeColumnList = setOf("into insert table exists on references key index view as with recursive copy using")
	// columnEndings end the names of columns, after an underscore.
	columnEndings = setOf("id at on date time count price total")
)
