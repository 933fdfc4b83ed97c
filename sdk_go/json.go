package reach

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	exact "sigs.k8s.io/json"
)

func encodeJSON(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // A model reads this text, and pays for each escape.
	err := encoder.Encode(value)
	// The encoder passes a RawMessage through unchecked, and protobuf refuses a whole message for one bad byte.
	return strings.ToValidUTF8(strings.TrimSuffix(text.String(), "\n"), "\uFFFD"), err
}

// jsonFields encodes the JSON fields of one message and keeps their errors, so that the caller checks once.
type jsonFields struct{ err error }

func (f *jsonFields) encode(name string, value any) string {
	if value == nil {
		return ""
	}
	text, err := encodeJSON(value)
	if err != nil {
		f.err = errors.Join(f.err, fmt.Errorf("%s is not JSON: %w", name, err))
	}
	if text == "null" { // A nil map or slice is unset too.
		return ""
	}
	return text
}

// rawJSON is nil for a field that is unset.
func rawJSON(text string) json.RawMessage {
	if text == "" {
		return nil
	}
	return json.RawMessage(text)
}

// decodeJSON keeps the numbers in an untyped value exact, as json.Number.
func decodeJSON(text []byte, target any) error {
	if len(text) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(target)
}

// A string, or a fraction of zeros with the character that ends it.
var stringOrWholeFloat = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\.0+(?:[^\deE]|$)`)

func decodeArguments[In any](text string) (In, error) {
	if arguments, err := decodeExactly[In](text); err == nil {
		return arguments, nil
	}
	// JSON Schema counts 3.0 as an integer, and some models write every number so.
	return decodeExactly[In](stringOrWholeFloat.ReplaceAllStringFunc(text, func(token string) string {
		return strings.TrimLeft(token, ".0")
	}))
}

// decodeExactly matches field names by case. With encoding/json, {"amount": 1, "AMOUNT": 9999} would pass a policy on
// amount and then run with 9999.
func decodeExactly[In any](text string) (In, error) {
	decoder := exact.NewDecoderCaseSensitivePreserveInts(strings.NewReader(cmp.Or(text, "{}")))
	if numbers, ok := decoder.(interface{ UseNumber() }); ok {
		numbers.UseNumber()
	}
	var arguments In
	err := decoder.Decode(&arguments)
	return arguments, err
}
