package main

// helpVerb never runs: it lists "beacon help" among the verbs, and usualForms does the rest.
type helpVerb struct {
	Verb []string `arg:"" optional:"" help:"A verb, like \"mailbox add\"."`
}

func (*helpVerb) Help() string {
	return `Examples:

    beacon help
    beacon help mailbox add`
}

// usualForms translates the ways in which other programs are asked for help and their version.
func usualForms(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	case args[0] == "--version":
		return append([]string{"version"}, args[1:]...)
	}
	return args
}
