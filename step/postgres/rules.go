package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	modeInsert    = "insert"
	modeUpsert    = "upsert"
	modeInsertNew = "insert_new"
)

// rules are a writer's settings bound to its table. They word the statements that COPY cannot stand for.
type rules struct {
	table   *table
	mode    string
	key     []*column
	version *column
	// keyIsItsText says that two keys are equal only if their cells are.
	keyIsItsText bool
}

func newRules(ctx context.Context, c conn, t *table, w Writer) (_ *rules, err error) {
	if t.isView {
		return nil, fmt.Errorf("%s is a view: name its table, or write to it with sql", t.name)
	}
	r := &rules{table: t, mode: cmp.Or(w.Mode, modeInsert)}
	if r.mode == modeInsert {
		return r, nil
	}
	if r.key, err = t.keyOf(w.Key); err != nil {
		return nil, err
	}
	r.keyIsItsText = !slices.ContainsFunc(r.key, func(c *column) bool { return !isItsText(c) })
	if w.Version != "" {
		places, err := findNames("version", []string{w.Version}, "table "+t.name, t.names)
		if err != nil {
			return nil, err
		}
		r.version = t.columns[places[0]]
	}
	_, err = c.run(ctx, fmt.Sprintf("explain insert into %s default values on conflict (%s) do nothing", t.name, list(r.key, quoted)))
	if codeOf(err) == codeNoUniqueIndex {
		err = fmt.Errorf("mode %s needs the key to be unique: run create unique index on %s (%s)", r.mode, t.name, list(r.key, quoted))
	}
	return r, err
}

func isItsText(c *column) bool {
	switch c.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.UUIDOID:
		return true
	case pgtype.TextOID, pgtype.VarcharOID:
		return c.bytewise
	}
	return false
}

func (r *rules) isKey(c *column) bool { return slices.Contains(r.key, c) }

// sameKey returns the test that a row of the table has the key that other gives.
func (r *rules) sameKey(alias string, other func(*column) string) string {
	return fmt.Sprintf("(%s) = (%s)", list(r.key, func(c *column) string { return alias + "." + c.quoted }), list(r.key, other))
}

func (in *input) valueOf(c *column) string { return in.value[c] }

func excluded(c *column) string { return "excluded." + c.quoted }

func (r *rules) deleteStatement(in *input) string {
	sql := fmt.Sprintf("delete from %s stored using %s where %s", r.table.name, in.relation(), r.sameKey("stored", in.valueOf))
	if version := in.value[r.version]; version != "" {
		sql += " and " + r.notOlder(version)
	}
	return sql
}

func (r *rules) notOlder(version string) string {
	return fmt.Sprintf("(%s < stored.%s) is not true", version, r.version.quoted)
}

// insertStatement proposes whole rows, since the server checks one before it looks for a conflict. So in
// an upsert, the stored row fills the gaps that a constraint or the update would see.
func (r *rules) insertStatement(in *input) string {
	var columns []*column
	var values []string
	readsStored := false
	for _, c := range r.table.columns {
		value, given := in.value[c], in.given[c]
		if value == "" && (r.mode != modeUpsert || !c.constrained || c.generated) {
			continue
		}
		if value == "" || given != "" {
			gap := fmt.Sprintf("(%s)::%s", cmp.Or(c.fallback, "null"), c.dataType.name)
			if r.mode == modeUpsert {
				gap, readsStored = fmt.Sprintf("case when prior.%s is null then %s else prior.%s end", r.key[0].quoted, gap, c.quoted), true
			}
			value = fmt.Sprintf("case when %s then %s else %s end", cmp.Or(given, "false"), cmp.Or(value, "null"), gap)
		}
		columns, values = append(columns, c), append(values, value)
	}
	sql := fmt.Sprintf("insert into %s as stored (%s) overriding system value select %s from %s",
		r.table.name, list(columns, quoted), strings.Join(values, ", "), in.relation())
	if readsStored {
		sql += fmt.Sprintf(" left join lateral (select * from %s t where %s for no key update) prior on true",
			r.table.name, r.sameKey("t", in.valueOf))
	}
	return sql + r.onConflict(in)
}

func (r *rules) onConflict(in *input) string {
	if r.mode == modeInsert {
		return ""
	}
	clause := fmt.Sprintf(" on conflict (%s) do ", list(r.key, quoted))
	updated := slices.DeleteFunc(slices.Clone(r.table.columns), func(c *column) bool {
		return in.value[c] == "" || c.fixed || r.isKey(c)
	})
	if r.mode == modeInsertNew || len(updated) == 0 {
		return clause + "nothing"
	}
	condition := "true"
	if r.version != nil {
		condition = r.notOlder(excluded(r.version))
	}
	if len(in.given) > 0 {
		// A row that came after the statement began filled no gaps, and defaults would replace its values.
		condition = fmt.Sprintf("case when exists (select from %s t where %s) then %s else %s is null end",
			r.table.name, r.sameKey("t", excluded), condition, signalInsertRace.raise())
	}
	return clause + "update set " + list(updated, func(c *column) string { return c.quoted + " = " + excluded(c) }) + " where " + condition
}
