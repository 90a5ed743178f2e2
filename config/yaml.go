package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// readYAML keeps each scalar as it was written, so 1.10 and no stay what they are
// until a field's type says otherwise.
func readYAML(f *flattener, text string) *SyntaxError {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; f.nextSection() {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return yamlSyntaxError(text, err)
		}
		for _, top := range document.Content {
			if top.Kind == yaml.ScalarNode && top.ShortTag() != "!!null" {
				return faultOf(top, "a setting is written as key: value, with a space after the colon")
			}
			if err := f.yamlValue("", top, 0); err != nil {
				return err
			}
		}
	}
}

func yamlSyntaxError(text string, err error) *SyntaxError {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return errorAt(text, 0, "%v", err)
	case fault.Mark.Line == 0: // the reader knows only the offset
		return errorAt(text, fault.Mark.Index, "%s", fault.Message)
	}
	reason, from := fault.Message, fault.ContextMark
	if fault.ContextMsg != "" && from.Line > 0 && from.Line != fault.Mark.Line {
		reason += fmt.Sprintf(", %s from line %d", fault.ContextMsg, from.Line)
	}
	// The usual causes cannot be seen.
	lines := strings.Split(text, "\n")
	lines = lines[:min(fault.Mark.Line, len(lines))]
	if strings.HasPrefix(strings.TrimLeft(lines[len(lines)-1], " "), "\t") {
		reason += " (indent with spaces, not tabs)"
	}
	for i := max(len(lines)-2, 0); i < len(lines); i++ { // the fault may show only on the next line
		if r := firstInvisible(lines[i]); r != 0 {
			reason += fmt.Sprintf(" (line %d holds the invisible character %U)", i+1, r)
		}
	}
	return &SyntaxError{Line: fault.Mark.Line, Column: max(fault.Mark.Column, 1), Reason: reason}
}

func faultOf(n *yaml.Node, reason string) *SyntaxError {
	if reason == "" {
		return nil
	}
	return &SyntaxError{Line: max(n.Line, 1), Column: max(n.Column, 1), Reason: reason}
}

func (f *flattener) yamlValue(key string, n *yaml.Node, depth int) *SyntaxError {
	if err := faultOf(n, f.visit(key, depth)); err != nil {
		return err
	}
	switch n = cmp.Or(n.Alias, n); {
	case n.Kind == yaml.ScalarNode && n.ShortTag() != "!!null":
		f.put(key, n.Value)
	case len(n.Content) == 0:
		f.put(key, "")
	case n.Kind == yaml.MappingNode:
		return f.yamlMapping(key, n, depth, map[string]bool{})
	default:
		for i, item := range n.Content {
			if err := f.yamlValue(itemKey(key, i), item, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// yamlMapping adds the names that are not yet taken: first its own, then those that
// it merges in with "<<".
func (f *flattener) yamlMapping(key string, n *yaml.Node, depth int, taken map[string]bool) *SyntaxError {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		at, value := n.Content[i], n.Content[i+1]
		name := cmp.Or(at.Alias, at)
		switch {
		case name.Kind != yaml.ScalarNode:
			return faultOf(at, "a key must be text: put quotes around a value that starts with { or [")
		case name.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
			continue
		case name.ShortTag() == "!!merge":
			merged = append(merged, value)
			continue
		case lines[name.Value] > 0:
			return faultOf(at, fmt.Sprintf("the key %.80q is on line %d too", name.Value, lines[name.Value]))
		}
		lines[name.Value] = at.Line
		err := faultOf(at, checkName(name.Value))
		if taken[name.Value] {
			err = faultOf(at, f.visit(name.Value, depth))
		} else if taken[name.Value] = true; err == nil {
			err = f.yamlValue(childKey(key, name.Value), value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	for _, at := range merged {
		other := cmp.Or(at.Alias, at)
		if other.Kind != yaml.MappingNode {
			return faultOf(at, "<< can merge only a mapping")
		}
		if err := faultOf(at, f.visit("", depth+1)); err != nil {
			return err
		}
		if err := f.yamlMapping(key, other, depth+1, taken); err != nil {
			return err
		}
	}
	return nil
}
