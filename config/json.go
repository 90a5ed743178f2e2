package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

func readJSON(f *flattener, text string) *SyntaxError {
	// Unmarshal places a fault exactly, and leaves the tokens none to meet.
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return errorAt(text, int(fault.Offset)-1, "%v", fault)
	}
	r := jsonReader{f, json.NewDecoder(strings.NewReader(text)), text}
	r.UseNumber()
	if first := strings.TrimSpace(text)[0]; first != '{' && first != '[' {
		return r.fault(0, "the document must be an object or an array")
	}
	return r.value("", 0)
}

type jsonReader struct {
	*flattener
	*json.Decoder
	text string
}

// fault is at the first token from offset on. It is nil without a reason.
func (r *jsonReader) fault(offset int64, reason string) *SyntaxError {
	if reason == "" {
		return nil
	}
	return errorAt(r.text, len(r.text)-len(strings.TrimLeft(r.text[offset:], " \t\n,:")), "%s", reason)
}

func (r *jsonReader) value(key string, depth int) *SyntaxError {
	if err := r.fault(r.InputOffset(), r.visit(key, depth)); err != nil {
		return err
	}
	token, _ := r.Token()
	opening, nested := token.(json.Delim)
	if token == nil || nested && !r.More() {
		r.put(key, "")
	} else if !nested {
		r.put(key, fmt.Sprint(token))
	}
	if !nested {
		return nil
	}
	seen := map[string]bool{}
	for i := 0; r.More(); i++ {
		child := itemKey(key, i)
		if opening == '{' {
			at := r.InputOffset()
			token, _ := r.Token()
			name := fmt.Sprint(token)
			if seen[name] {
				return r.fault(at, fmt.Sprintf("the key %.80q is in this object twice", name))
			}
			if err := r.fault(at, checkName(name)); err != nil {
				return err
			}
			seen[name], child = true, childKey(key, name)
		}
		if err := r.value(child, depth+1); err != nil {
			return err
		}
	}
	_, _ = r.Token() // the closing bracket
	return nil
}
