# beacon completes its own verbs and flags. Anything else is a file.
complete -o default -C beacon beacon
