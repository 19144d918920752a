package postgres

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// A typeRef is a type as a column or a parameter declares it.
type typeRef struct {
	oid      uint32
	modifier int32 // Such as the length of a varchar, or -1.
}

// A dataType is the type beneath any domains.
type dataType struct {
	typeRef
	// name has no modifier: a cast to varchar(10) would cut text that the column itself refuses.
	name      string
	isText    bool
	delimiter byte
	// An array has an element, and the driver's means of taking its text apart.
	element *dataType
	arrays  *pgtype.Map
}

func (t *dataType) isJSON() bool { return t.oid == pgtype.JSONOID || t.oid == pgtype.JSONBOID }

// spelledOneWay reports whether two values of the type, as the server prints them, are equal only if their
// text is. It is not so for 1.0 and 1.00, nor for text under some collations.
func (t *dataType) spelledOneWay() bool {
	switch t.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return true
	}
	return false
}

// lookUpTypes describes each of refs.
func (c conn) lookUpTypes(ctx context.Context, refs []typeRef) ([]*dataType, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	rows, err := c.run(ctx, fmt.Sprintf(`with recursive chain(id, modifier, place) as (
			select * from unnest(array[%s]::oid[], array[%s]::int[]) with ordinality
			union all select typbasetype, typtypmod, place from chain join pg_type t on t.oid = id and typtype = 'd')
		select id, modifier, format_type(id, -1), typcategory = 'S', typdelim,
			case when typinput = 'array_in'::regproc then typelem end
		from chain join pg_type t on t.oid = id and typtype <> 'd' order by place`,
		list(refs, func(r typeRef) string { return fmt.Sprint(r.oid) }),
		list(refs, func(r typeRef) string { return fmt.Sprint(r.modifier) })))
	if err != nil {
		return nil, err
	}
	if len(rows) != len(refs) {
		return nil, fmt.Errorf("PostgreSQL described %d of %d types: one was dropped meanwhile", len(rows), len(refs))
	}
	var types, arrays []*dataType
	var elementRefs []typeRef
	for _, row := range rows {
		t := &dataType{typeRef: parseTypeRef(row[0], row[1]), name: string(row[2]), isText: isTrue(row[3]), delimiter: row[4][0]}
		types = append(types, t)
		if row[5] != nil {
			arrays, elementRefs = append(arrays, t), append(elementRefs, parseTypeRef(row[5], row[1]))
		}
	}
	elements, err := c.lookUpTypes(ctx, elementRefs)
	for i, element := range elements {
		arrays[i].element, arrays[i].arrays = element, pgtype.NewMap()
	}
	return types, err
}

// parseTypeRef reads two numbers from the catalog.
func parseTypeRef(oid, modifier []byte) typeRef {
	id, _ := strconv.ParseUint(string(oid), 10, 32)
	mod, _ := strconv.ParseInt(string(modifier), 10, 32)
	return typeRef{uint32(id), int32(mod)}
}
