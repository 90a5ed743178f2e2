package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCompletionOffersCommandsFlagsAndWhatTheServerHolds(t *testing.T) {
	s := newShell(t)
	for _, path := range []string{"/app/colour", "/app/count", "/apple", "/hidden\u202e"} {
		s.OK("create", "-p", path)
	}
	s.OK("register", "web", "h:80", "--permanent")
	for typed, want := range map[string]string{
		"loc":                      "lock locks",
		"help reg":                 "register",
		"acl ":                     "get set digest",
		"completion z":             "zsh",
		"lock /a --s":              "--shared --server --session-timeout --secure",
		"ls ":                      "/app /apple /services",
		"acl get /ser":             "/services/",
		"--json get /app/co":       "/app/colour /app/count",
		"get /app/col":             "/app/colour",
		"get /missing/":            "",
		"set /app ":                "",
		"set /app --file ":         ":files",
		"lock /a -- ./":            ":files",
		"resolve ":                 "web",
		"drain web ":               "h:80",
		"ls --server bad:port /ap": "",
	} {
		require.Equal(t, want, strings.Join(strings.Fields(s.OK(append([]string{"__complete"}, strings.Split(typed, " ")...)...)), " "), typed)
	}
}

func TestBashScriptQuotesNamesAndCopesWithColons(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	s := newShell(t)
	s.OK("create", "/a b$(date)")
	s.OK("register", "web", "h:80", "--permanent")
	const tab = `source <(roost completion bash); COMP_LINE=$0 COMP_POINT=${#0}; _roost roost; printf '[%s]' "${COMPREPLY[@]}"`
	for typed, want := range map[string]string{
		"roost wat":          "[watch ]",
		`roost get /a\ `:     `[/a\ b\$\(date\) ]`,
		`roost get "/a`:      "[]",
		"roost get '/ser":    "[/services/]",
		"roost drain web h:": "[80 ]",

		"roost --server " + s.Server + " ls /zoo": "[/zookeeper/]",
	} {
		p := s.StartCommand(s.Command("bash", "-c", tab, typed))
		p.Exits(0)
		require.Equal(t, want, p.Stdout.String(), typed)
	}
}
