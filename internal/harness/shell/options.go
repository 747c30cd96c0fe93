package shell

import (
	"strings"
)

// options maps each option, spelled "-x" or "--long", to its value.
type options map[string]string

func (o options) has(names ...string) bool {
	_, ok := o.value(names...)
	return ok
}

func (o options) value(names ...string) (string, bool) {
	for _, name := range names {
		if value, ok := o[name]; ok {
			return value, true
		}
	}
	return "", false
}

// leadingOptions reads options up to the first operand, as wrappers do. Valued
// lists, with spaces between, the options that take a value.
func leadingOptions(args []string, valued string) (options, []string) {
	found := options{}
	for len(args) > 0 && isOption(args[0]) {
		if args[0] == "--" {
			return found, args[1:]
		}
		args = found.take(args, valued)
	}
	return found, args
}

// mixedOptions reads options wherever they stand, as GNU programs do.
func mixedOptions(args []string, valued string) (options, []string) {
	found := options{}
	var operands []string
	for len(args) > 0 {
		switch {
		case args[0] == "--":
			return found, append(operands, args[1:]...)
		case isOption(args[0]):
			args = found.take(args, valued)
		default:
			operands, args = append(operands, args[0]), args[1:]
		}
	}
	return found, operands
}

func isOption(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// take reads one long option or one cluster of short ones.
func (o options) take(args []string, valued string) []string {
	arg, rest := args[0], args[1:]
	next := func(name string) []string {
		n := min(1, len(rest))
		o[name] = strings.Join(rest[:n], "")
		return rest[n:]
	}
	if strings.HasPrefix(arg, "--") {
		name, value, attached := strings.Cut(arg, "=")
		if !attached && among(name, valued) {
			return next(name)
		}
		o[name] = value
		return rest
	}
	for i := 1; i < len(arg); i++ {
		name := "-" + arg[i:i+1]
		switch {
		case !among(name, valued):
			o[name] = ""
		case i+1 < len(arg):
			o[name] = arg[i+1:]
			return rest
		default:
			return next(name)
		}
	}
	return rest
}
