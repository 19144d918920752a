package postgres

import (
	"context"
	"fmt"
	"strings"
)

// A table is what the catalog says of the table that a step names.
type table struct {
	name string // Quoted, and with its schema unless that is on the search path.
	bare string // As the server names it in errors.
	// qualified always has its schema.
	qualified, oid string
	isView         bool
	// isVolatile says that its rows do not survive a crash as the checkpoint does.
	isVolatile bool
	// isInherited says that it has child tables, which its primary key does not cover.
	isInherited bool
	// canCopy says that it has neither row security, which COPY refuses, nor rules, which COPY ignores.
	canCopy bool
	columns []*column
	names   []string // Of the columns.
	primary []*column
	// unchanged is a statement that fails if the columns are no longer these.
	unchanged string
}

type column struct {
	*dataType
	name, quoted string
	index        int
	// fallback is the SQL of the column's default, or empty.
	fallback string
	// constrained says that leaving the column out of a row can break a NOT NULL or a CHECK.
	constrained bool
	generated   bool
	// fixed says that an update may not set it: it is an identity column that is generated always.
	fixed bool
	// bytewise says that its collation, if it has one, tells all different texts apart.
	bytewise bool
}

func quoted(c *column) string { return c.quoted }

const columnsQuery = `select attname, atttypid, atttypmod,
		case when attidentity <> '' then format('nextval(%%L)', pg_get_serial_sequence(attrelid::regclass::text, attname))
			else coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) end,
		attnotnull and not atthasdef and attidentity = '' or typtype = 'd'
			or exists (select from pg_constraint where conrelid = attrelid and contype = 'c' and attnum = any(conkey)),
		attgenerated <> '', attidentity = 'a',
		coalesce((select collisdeterministic from pg_collation c where c.oid = attcollation), true),
		(select array_position(conkey, attnum) from pg_constraint where conrelid = attrelid and contype = 'p')
	from pg_attribute join pg_type t on t.oid = atttypid left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
	where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum`

// revisionOf returns a query whose value changes whenever a column of the table does.
func revisionOf(relation string) string {
	return fmt.Sprintf("(select sum(xmin::text::bigint) from pg_attribute where attrelid = %s and attnum > 0)", relation)
}

// lookUpTable finds a table by its name as SQL would read it or, failing that, exactly as it is written.
func (c conn) lookUpTable(ctx context.Context, name string) (*table, error) {
	literal := quoteName(name)
	if schema, rest, qualified := strings.Cut(name, "."); qualified {
		literal = quoteName(schema) + "." + quoteName(rest)
	}
	for _, spelling := range []string{name, literal} {
		rows, err := c.run(ctx, fmt.Sprintf(`select c.oid::regclass, relname, relkind in ('v', 'm'),
			not (row_security_active(c.oid) or relhasrules), %s, relhassubclass and relkind = 'r',
			relnamespace::regnamespace || '.' || quote_ident(relname), c.oid, relpersistence = 'u' or relkind = 'f'
			from pg_class c where c.oid = to_regclass(%s)`, revisionOf("c.oid"), quoteText(spelling)))
		if code := codeOf(err); code == "42602" || code == "42601" || code == "0A000" || err == nil && len(rows) == 0 {
			continue // Not a name in this spelling, or no table's.
		}
		if err != nil {
			return nil, err
		}
		row := rows[0]
		t := &table{
			name: string(row[0]), bare: string(row[1]), isView: isTrue(row[2]), canCopy: isTrue(row[3]), isInherited: isTrue(row[5]),
			qualified: string(row[6]), oid: string(row[7]), isVolatile: isTrue(row[8]),
		}
		t.unchanged = fmt.Sprintf("select %s where %s::text <> %s",
			signalTableChanged.raise(), revisionOf(quoteText(t.name)+"::regclass"), quoteText(string(row[4])))
		return t, c.lookUpColumns(ctx, t)
	}
	return nil, fmt.Errorf("table %s does not exist: create it, or write schema.name if it is not on the role's search path", name)
}

func (c conn) lookUpColumns(ctx context.Context, t *table) error {
	rows, err := c.run(ctx, fmt.Sprintf(columnsQuery, quoteText(t.name)))
	if err != nil {
		return err
	}
	refs := make([]typeRef, len(rows))
	for i, row := range rows {
		refs[i] = parseTypeRef(row[1], row[2])
	}
	types, err := c.lookUpTypes(ctx, refs)
	if err != nil {
		return err
	}
	primary := map[string]*column{} // By place in the key.
	for i, row := range rows {
		col := &column{
			dataType: types[i], name: string(row[0]), quoted: quoteName(string(row[0])), index: i, fallback: string(row[3]),
			constrained: isTrue(row[4]), generated: isTrue(row[5]), fixed: isTrue(row[6]), bytewise: isTrue(row[7]),
		}
		t.columns, t.names = append(t.columns, col), append(t.names, col.name)
		if row[8] != nil {
			primary[string(row[8])] = col
		}
	}
	for i := range len(primary) {
		t.primary = append(t.primary, primary[fmt.Sprint(i+1)])
	}
	return nil
}

// keyOf returns the named columns or, if there are no names, the primary key.
func (t *table) keyOf(names []string) ([]*column, error) {
	if len(names) == 0 {
		if len(t.primary) == 0 {
			return nil, fmt.Errorf("%s has no primary key: set key to the columns that identify a row", t.name)
		}
		return t.primary, nil
	}
	places, err := findNames("key", names, "table "+t.name, t.names)
	key := make([]*column, len(places))
	for i, place := range places {
		key[i] = t.columns[place]
	}
	return key, err
}
