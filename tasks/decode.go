package tasks

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// decodeObject reads the payload's fields, less the null ones. Unlike json.Unmarshal it refuses what
// would be silently changed: invalid UTF-8, and a field given twice. The fields are nil only when the
// payload is no JSON object at all.
func decodeObject(payload []byte) (map[string]any, *Error) {
	broken := func(err error) (map[string]any, *Error) {
		return nil, reject(CodeInvalidRequest, "payload is not a valid JSON object: %v", err)
	}
	dec := json.NewDecoder(bytes.NewReader(payload))
	dec.UseNumber()
	if first, err := dec.Token(); errors.Is(err, io.EOF) {
		return broken(errors.New("it is empty"))
	} else if err != nil {
		return broken(err)
	} else if first != json.Delim('{') {
		return broken(errors.New("it does not start with '{'"))
	}
	r := reader{Decoder: dec}
	fields, err := r.members("")
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return broken(err)
	}
	fault := r.twice
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return broken(errors.New("there is more after the closing '}'"))
	}
	switch {
	case len(payload) > MaxPayloadBytes:
		fault = tooLarge("payload", len(payload), MaxPayloadBytes)
	case !utf8.Valid(payload):
		fault = invalid("payload", "is not valid UTF-8; send binary data in files")
	}
	return fields, fault
}

// reader reads the two levels that a request has, and notices a name that is given twice on either.
type reader struct {
	*json.Decoder
	twice *Error
}

// members reads the rest of an object: the payload itself, or the value of the field that is named.
func (r *reader) members(field string) (map[string]any, error) {
	members, seen := map[string]any{}, map[string]bool{}
	for r.More() {
		key, err := r.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string)
		var value any
		if field == "" {
			value, err = r.field(quote(name))
		} else {
			err = r.Decode(&value)
		}
		if err != nil {
			return nil, err
		}
		if seen[name] {
			r.twice = invalid(strings.TrimSpace(field+" "+quote(name)), "is given twice")
			value = nil
		}
		seen[name], members[name] = true, value
		if value == nil {
			delete(members, name)
		}
	}
	_, err := r.Token()
	return members, err
}

func (r *reader) field(name string) (any, error) {
	first, err := r.Token()
	switch {
	case err != nil:
		return nil, err
	case first == json.Delim('{'):
		return r.members(name)
	case first != json.Delim('['):
		return first, nil
	}
	items := []any{}
	for r.More() {
		var item any
		if err := r.Decode(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err = r.Token()
	return items, err
}

// assign fills the struct by its JSON tags, which must match to the letter.
func assign(request any, fields map[string]any) *Error {
	target := reflect.ValueOf(request).Elem()
	names := make([]string, target.NumField())
	index := make(map[string]int, len(names))
	for i := range names {
		names[i], _, _ = strings.Cut(target.Type().Field(i).Tag.Get("json"), ",")
		index[names[i]] = i
	}
	for _, name := range sortedKeys(fields) {
		i, known := index[name]
		if !known {
			return reject(CodeUnknownField, "unknown field %s; the fields are %s", quote(name), strings.Join(names, ", "))
		}
		if want, ok := convert(target.Field(i), fields[name]); !ok {
			return invalid(name, "must be %s", want)
		}
	}
	return nil
}

func convert(field reflect.Value, value any) (want string, ok bool) {
	switch p := field.Addr().Interface().(type) {
	case *bool:
		*p, ok = value.(bool)
		return "true or false", ok
	case *int, *int64:
		n, ok := integer(value)
		field.SetInt(n)
		return "a whole number", ok
	case **string:
		s, ok := value.(string)
		*p = &s
		return "a string", ok
	case *time.Time:
		*p, ok = timestamp(value)
		return "an RFC 3339 time, such as 2030-01-02T15:04:05Z", ok
	case *[]string:
		*p, ok = stringList(value)
		return "an array of strings", ok
	case *map[string]string:
		*p, ok = stringMap(value)
		return "an object whose values are strings", ok
	case *map[string][]byte:
		*p, ok = bytesMap(value)
		return "an object whose values are base64 strings", ok
	default:
		s, ok := value.(string)
		field.SetString(s)
		return "a string", ok
	}
}

// integer also takes 5000.0 and 5e3, which some encoders write for whole numbers.
func integer(value any) (int64, bool) {
	number, _ := value.(json.Number)
	if n, err := number.Int64(); err == nil {
		return n, true
	}
	f, err := number.Float64()
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) <= 1<<53
}

// timestamp also takes the lower case, and the space for T, that RFC 3339 allows.
func timestamp(value any) (time.Time, bool) {
	s, _ := value.(string)
	t, err := time.Parse(time.RFC3339Nano, strings.Replace(strings.ToUpper(s), " ", "T", 1))
	return t, err == nil
}

func stringList(value any) ([]string, bool) {
	items, ok := value.([]any)
	list := make([]string, len(items))
	for i := 0; ok && i < len(items); i++ {
		list[i], ok = items[i].(string)
	}
	return list, ok
}

func stringMap(value any) (map[string]string, bool) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, false
	}
	result := make(map[string]string, len(object))
	for key, item := range object {
		if result[key], ok = item.(string); !ok {
			return nil, false
		}
	}
	return result, true
}

func bytesMap(value any) (map[string][]byte, bool) {
	encoded, ok := stringMap(value)
	result := make(map[string][]byte, len(encoded))
	for key, text := range encoded {
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, false
		}
		result[key] = data
	}
	return result, ok
}
