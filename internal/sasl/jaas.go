package sasl

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ParseJAAS returns the users and passwords in one section of a JAAS file:
//
//	Server {
//	    org.apache.zookeeper.server.auth.DigestLoginModule required
//	    user_alice="secret";
//	};
//
// Without that section there are none. Kerberos in it is an error. An error
// gives the line but never quotes it, since any of it may be a password.
func ParseJAAS(text, section string) (map[string]string, error) {
	p := &jaasParser{rest: text, line: 1}
	var users map[string]string
	seen := false
	for p.advance(); p.kind != tokenEnd; {
		wanted := p.expect(tokenText, "a section's name, such as Server") == section
		if wanted && seen {
			p.fail("there is a second " + section + " section: merge the two")
		}
		seen = seen || wanted
		p.expect('{', "{ after the section's name")
		for p.kind == tokenText {
			if name := strings.ToLower(p.text); wanted && (strings.Contains(name, "krb5") || strings.Contains(name, "kerberos")) {
				p.fail("Kerberos is not supported: use DigestLoginModule with user_NAME=\"password\" options")
			}
			for _, o := range p.module() {
				if name, isUser := strings.CutPrefix(o.key, "user_"); isUser && wanted {
					p.checkUser(name, o)
					if users == nil {
						users = map[string]string{}
					}
					users[name] = o.value
				}
			}
		}
		p.expect('}', "a login module or }")
		p.expect(';', "; after }")
	}
	if p.err != nil {
		return nil, p.err
	}
	return users, nil
}

// A token's kind is one of these, or the punctuation itself.
const (
	tokenEnd   = iota // also after an error
	tokenText         // a word or a quoted string
	tokenOther        // what no rule accepts
)

type jaasParser struct {
	rest string
	line int // where rest starts
	err  error

	kind      byte // of the token at hand
	text      string
	tokenLine int
}

type jaasOption struct {
	key, value string
	line       int
}

// module reads "class flag key=value ... ;".
func (p *jaasParser) module() (options []jaasOption) {
	p.advance()
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(p.text)) {
		p.fail("expected required after the login module (only its last option ends with ;)")
	}
	for p.advance(); p.kind == tokenText; {
		o := jaasOption{key: p.text, line: p.tokenLine}
		p.advance()
		p.expect('=', "= after the option's name (put quotes around a name or value that has punctuation)")
		o.value = p.expect(tokenText, "a value in straight double quotes, closed on the same line")
		options = append(options, o)
	}
	p.expect(';', "another option, or ; after the last one")
	return options
}

var systemProperty = regexp.MustCompile(`\$\{[^{].*\}`)

func (p *jaasParser) checkUser(name string, o jaasOption) {
	switch {
	case name == "":
		p.failAt(o.line, "user_ has no name after it")
	case !utf8.ValidString(name + o.value):
		p.failAt(o.line, "the name or password is not UTF-8: save the file as UTF-8")
	case systemProperty.MatchString(o.value):
		// Taken literally, the property's name would be the password.
		p.failAt(o.line, "Java would replace ${...} with a system property: write the password itself")
	}
}

func (p *jaasParser) expect(kind byte, what string) string {
	text := p.text
	if p.kind != kind {
		p.fail("expected " + what)
	}
	p.advance()
	return text
}

func (p *jaasParser) fail(why string) { p.failAt(p.tokenLine, why) }

func (p *jaasParser) failAt(line int, why string) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: %s", line, why)
	}
	p.rest, p.kind = "", tokenEnd
}

// The tokens are those of Java's StreamTokenizer as JAAS sets it up, except
// that a word cannot hold the curly quotes that word processors substitute.
var (
	jaasSpace  = regexp.MustCompile(`^(?:\s|//[^\r\n]*|/\*(?s:.*?)\*/)*`)
	jaasWord   = regexp.MustCompile(`^[\pL\pN$_*.-]+`)
	jaasString = regexp.MustCompile(`^"(?:[^"\\\r\n]|\\.)*"`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?|.)`)
)

func (p *jaasParser) advance() {
	p.take(jaasSpace)
	if p.rest == "" {
		p.kind, p.text = tokenEnd, "" // an error belongs on the last line that had a token
		return
	}
	p.kind, p.tokenLine = tokenText, p.line
	if p.text = p.take(jaasWord); p.text != "" {
		return
	}
	if quoted := p.take(jaasString); quoted != "" {
		p.text = jaasEscape.ReplaceAllStringFunc(quoted[1:len(quoted)-1], unescape)
		return
	}
	if p.rest[0] == '#' {
		p.fail("a comment starts with //, not #")
		return
	}
	p.kind = tokenOther
	if strings.ContainsAny(p.rest[:1], "{};=") {
		p.kind = p.rest[0]
	}
	p.rest = p.rest[1:]
}

func (p *jaasParser) take(token *regexp.Regexp) string {
	text := token.FindString(p.rest)
	p.rest = p.rest[len(text):]
	p.line += strings.Count(text, "\n")
	return text
}

func unescape(escape string) string {
	escape = escape[1:]
	if code, err := strconv.ParseUint(escape, 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape
}
