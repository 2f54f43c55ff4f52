# beacon completes its own verbs and flags. Anything else is a file.
complete -c beacon -a '(env COMP_LINE=(commandline -cp) beacon)'
