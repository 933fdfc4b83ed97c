package reach

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// The types that the schema library would describe otherwise than encoding/json reads them.
var typeSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	reflect.TypeFor[big.Int]():         {Type: "integer"},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[json.RawMessage](): {Types: []string{"object", "array", "string", "number", "boolean", "null"}},
	reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
}

// SchemaFor derives a JSON Schema from a struct. A field is required unless its json tag has omitempty or omitzero,
// and its jsonschema tag is its description. Edit the schema to add an enum or a range, and set it as
// [Definition.Parameters].
func SchemaFor[T any]() (*jsonschema.Schema, error) {
	kind := reflect.TypeFor[T]()
	if kind.Kind() == reflect.Pointer { // The arguments are never null.
		kind = kind.Elem()
	}
	schemas := maps.Clone(typeSchemas)
	if err := addCustom(kind, schemas, map[reflect.Type]bool{}); err != nil {
		return nil, err
	}
	return jsonschema.ForType(kind, &jsonschema.ForOptions{TypeSchemas: schemas})
}

// addCustom describes the types within kind that decode themselves, whose layout says nothing about their JSON.
func addCustom(kind reflect.Type, schemas map[reflect.Type]*jsonschema.Schema, seen map[reflect.Type]bool) error {
	if seen[kind] || schemas[kind] != nil {
		return nil
	}
	seen[kind] = true
	switch pointer, inner := reflect.PointerTo(kind), len(seen) > 1; {
	case inner && pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		schemas[kind] = &jsonschema.Schema{Type: "string"}
	case inner && pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		schemas[kind] = typeSchemas[reflect.TypeFor[json.RawMessage]()]
	case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, kind.Kind()):
		return addCustom(kind.Elem(), schemas, seen)
	case kind.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(kind) {
			options := strings.Split(field.Tag.Get("json"), ",")
			if !field.IsExported() || field.Anonymous || options[0] == "-" {
				continue
			}
			if slices.Contains(options[1:], "string") {
				return fmt.Errorf("the field %s is tagged \",string\": drop that, or set Parameters", field.Name)
			}
			if err := addCustom(field.Type, schemas, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
