.PHONY: run

run: build ## Start a beacon on ./data with two sample mailboxes
	@bin/beacon mailbox add --data data --keys keys 1@bit 2@bit
	@echo
	@echo 'In another terminal, send a Tell and then receive it:'
	@echo
	@echo '  bin/beacon tell --key keys/00060000000001.key --server 127.0.0.1:50011 --to 2@bit'
	@echo '  bin/beacon listen --key keys/00060000000002.key --server 127.0.0.1:50011 --inbox inbox --once'
	@echo
	@exec bin/beacon serve --data data --console-link
