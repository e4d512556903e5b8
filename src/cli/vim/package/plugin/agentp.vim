" Written by `agentp install --vim`, which overwrites changes. See :help agentp.
if exists('g:loaded_agentp') || &compatible || !(has('nvim-0.6') || v:version >= 802 && has('job') && has('textprop'))
  finish
endif
let g:loaded_agentp = 1

command! -bang -range -nargs=* -complete=custom,agentp#prompt#complete Agentp
      \ call agentp#ask(<q-args>, <range> || <bang>0 ? [<line1>, <line2>] : [], <bang>0)
command! -nargs=+ -complete=custom,agentp#request#complete AgentpReply call agentp#request#reply(<q-args>)
command! -bar AgentpStop call agentp#stop()

highlight default link AgentpRange DiffChange
