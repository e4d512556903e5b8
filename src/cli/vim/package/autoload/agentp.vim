" Turns, each a run of `agentp --json`. Callbacks only record what happened; s:refresh() shows it when that cannot
" disturb the user.

" Those that are running, or whose outcome has not been shown.
let s:turns = []
let s:notice = []
let s:wants = {'refresh': 0, 'reload': 0, 'window': 0, 'status': ''}

" Vim stops its jobs by itself.
if has('nvim')
  augroup agentp
    autocmd! VimLeavePre * call s:leave()
  augroup END
endif

function! agentp#ask(instruction, lines, replaces) abort
  if a:instruction !~# '\S' && empty(a:lines)
    return agentp#log#open()
  endif
  try
    let prompt = agentp#prompt#make(a:instruction, a:lines, a:replaces)
    let turn = {'state': 'starting', 'step': '', 'directory': getcwd(), 'is_stopped': 0}
    let turn.arguments = get(b:, 'agentp_args', get(g:, 'agentp_args', []))
    if type(turn.arguments) != v:t_list
      throw "agentp: g:agentp_args must be a list, such as ['--agent', 'plan']"
    endif
    let arguments = ['--json', a:replaces ? '--code' : '--all'] + turn.arguments
    let turn.job = agentp#job#start(arguments, prompt.whole, function('s:take', [turn]), function('s:end', [turn]))
  catch /^agentp: /
    return s:echo(v:exception, 'ErrorMsg')
  endtry
  let turn.entry = agentp#log#add(prompt.shown)
  if a:replaces
    let turn.range = agentp#range#follow(a:lines[0], a:lines[1])
  endif
  call add(s:turns, turn)
  call agentp#update(0)
  if !a:replaces
    call agentp#log#open()
  endif
endfunction

function! agentp#stop() abort
  let running = filter(copy(s:turns), '!has_key(v:val, "outcome")')
  for turn in running
    let [turn.is_stopped, turn.state] = [1, 'stopping']
    call agentp#job#stop(turn.job)
  endfor
  call agentp#notify(empty(running) ? 'no turn is running' : 'stopping', 'None')
endfunction

" For 'statusline'.
function! agentp#status() abort
  if empty(s:turns)
    return ''
  endif
  let working = filter(copy(s:turns), 'v:val.state !=# "queued"') + s:turns
  let state = agentp#request#is_open() ? 'waiting for :AgentpReply' : working[0].state
  return 'agentp: ' . s:shorten(state, 40) . (len(s:turns) > 1 ? printf(' (+%d)', len(s:turns) - 1) : '')
endfunction

function! agentp#notify(text, highlight) abort
  let s:notice = ['agentp: ' . a:text, a:highlight]
  call agentp#update(0)
endfunction

function! agentp#update(opens_window) abort
  let s:wants.window = s:wants.window || a:opens_window
  if !s:wants.refresh
    let s:wants.refresh = timer_start(20, function('s:refresh'))
  endif
endfunction

" A second signal would make agentp give up the abort.
function! s:leave() abort
  for turn in filter(copy(s:turns), '!has_key(v:val, "outcome") && !v:val.is_stopped')
    call agentp#job#stop(turn.job)
  endfor
endfunction

function! s:take(turn, line) abort
  let event = json_decode(a:line)
  let state = get({'waiting': 'queued', 'session': 'working', 'reasoning': 'thinking', 'text': 'writing',
        \ 'compaction': 'compacting'}, event.type, a:turn.state)
  if event.type ==# 'session'
    let a:turn.directory = event.directory
  elseif event.type ==# 'text'
    call agentp#log#stream(a:turn.entry, event.text, event.step !=# a:turn.step)
    let a:turn.step = event.step
  elseif event.type ==# 'tool'
    let state = event.status ==# 'running' ? event.name . ' ' . event.detail : 'working'
    let s:wants.reload = s:wants.reload || event.status !=# 'running'
  elseif event.type ==# 'retry'
    let state = printf('retry %d: %s', event.attempt, event.reason)
  elseif event.type ==# 'request'
    call agentp#request#add(a:turn, event)
  elseif event.type ==# 'settled'
    call agentp#request#drop({request -> request.id ==# event.id})
  elseif event.type ==# 'result' || event.type ==# 'error'
    return s:settle(a:turn, event)
  endif
  let a:turn.state = a:turn.is_stopped ? 'stopping' : state
  call agentp#update(0)
endfunction

" Only a run that was killed ends without its last line.
function! s:end(turn, failure) abort
  if !has_key(a:turn, 'outcome')
    call s:settle(a:turn, {'type': 'error', 'message': empty(a:failure) ? 'no answer' : a:failure})
  endif
endfunction

function! s:settle(turn, outcome) abort
  let a:turn.outcome = a:outcome
  if a:turn.outcome.type ==# 'result' && a:turn.outcome.text !~# '[^[:space:]]'
    let a:turn.outcome = {'type': 'error', 'message': 'the turn ended with an empty answer'}
  endif
  let has_answer = a:turn.outcome.type ==# 'result'
  let [a:turn.state, s:wants.reload] = [has_answer ? 'done' : 'failed', 1]
  call agentp#request#drop({request -> request.turn is a:turn})
  call agentp#log#close(a:turn.entry, get(a:turn.outcome, 'text', ''), get(a:turn.outcome, 'message', ''))
  call agentp#update(0)
endfunction

function! s:refresh(timer) abort
  let s:wants.refresh = 0
  " The screen belongs to a command line or a prompt. :AgentpReply relies on this: it answers what was on show.
  if mode(1) =~# '^[cr!]' || getcmdwintype() !=# ''
    return agentp#update(0)
  endif
  " In the middle of an insertion, a change of text or window would spoil the user's undo and completion.
  let is_free = mode(1) =~# '^\%(n\|nt\|t\)$'
  let ended = filter(copy(s:turns), 'has_key(v:val, "outcome")')
  call agentp#log#draw(agentp#request#offer())
  if is_free
    if s:wants.reload
      let s:wants.reload = 0
      call s:reload()
    endif
    call filter(s:turns, '!has_key(v:val, "outcome")')
    for turn in ended
      call s:conclude(turn)
    endfor
    if s:wants.window
      let s:wants.window = 0
      call agentp#log#open()
    endif
  elseif !empty(ended) || s:wants.reload || s:wants.window
    call agentp#update(0)
  endif
  if agentp#status() !=# s:wants.status
    let s:wants.status = agentp#status()
    redrawstatus!
  endif
  if !empty(s:notice)
    call call('s:echo', remove(s:notice, 0, -1))
  endif
endfunction

function! s:conclude(turn) abort
  let obstacle = a:turn.outcome.type ==# 'error' ? a:turn.outcome.message : ''
  if has_key(a:turn, 'range')
    if empty(obstacle)
      let obstacle = agentp#range#replace(a:turn.range, agentp#log#lines(a:turn.outcome.text))
    endif
    call agentp#range#forget(a:turn.range)
  endif
  if !empty(obstacle)
    let s:wants.window = s:wants.window || !a:turn.is_stopped
    call agentp#notify(obstacle, 'WarningMsg')
  endif
endfunction

" Only where Vim will not ask, which is why modified buffers are left to its own later check.
function! s:reload() abort
  let [autoread, &g:autoread] = [&g:autoread, 1]
  try
    for info in getbufinfo({'bufloaded': 1})
      let buffer = info.bufnr
      if info.changed || getbufvar(buffer, '&buftype') !=# '' || !filereadable(info.name)
        continue
      elseif getbufline(buffer, 1, 2) != ['']
        silent execute getbufvar(buffer, '&autoread') ? 'checktime ' . buffer : ''
      elseif getfsize(info.name) > 1 && !empty(info.windows)
        " :checktime always asks about a file that is newer than its buffer.
        call win_execute(info.windows[0], 'silent edit')
      endif
    endfor
  finally
    let &g:autoread = autoread
  endtry
endfunction

" On one line, since the hit-enter prompt after a longer message would take a key.
function! s:echo(text, highlight) abort
  redraw
  execute 'echohl' a:highlight
  echomsg s:shorten(a:text, v:echospace - 1)
  echohl None
endfunction

function! s:shorten(text, width) abort
  let line = strtrans(substitute(strcharpart(a:text, 0, 500), '\_s\+', ' ', 'g'))
  return strdisplaywidth(line) <= a:width ? line : matchstr(line, '^.*\%<' . max([2, a:width - 1]) . 'v') . '...'
endfunction
