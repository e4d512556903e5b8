" The side buffer: a logbook in the form of `agentp --qa`, and below it any request that is on offer.
scriptencoding utf-8

let s:RULE = repeat('—', 17)
let s:buffer = -1
" Each has its lines, and the number of those that the buffer has as they are.
let s:entries = []
let s:footer = []

function! agentp#log#add(prompt) abort
  let opening = ['👤: ' . s:RULE] + a:prompt + ['🤖: ' . s:RULE]
  call add(s:entries, {'lines': opening + [''], 'answer_at': len(opening), 'drawn': 0, 'is_closed': 0})
  return s:entries[-1]
endfunction

function! agentp#log#stream(entry, text, starts_step) abort
  let lines = a:entry.lines
  let a:entry.drawn = min([a:entry.drawn, len(lines) - 1])
  while a:starts_step && len(lines) > a:entry.answer_at + empty(lines[-1]) && lines[-2:] != ['', '']
    call add(lines, '')
  endwhile
  call extend(lines, split(remove(lines, -1) . a:text, '\r\=\n', 1))
endfunction

" After an error, what has streamed stays above it.
function! agentp#log#close(entry, answer, error) abort
  let [lines, at] = [a:entry.lines, a:entry.answer_at]
  let kept = empty(a:error) ? lines[: at - 1] : empty(lines[-1]) ? lines[:-2] : lines
  let a:entry.lines = kept + agentp#log#lines(empty(a:error) ? a:answer : 'Error: ' . a:error) + ['    ' . s:RULE]
  let [a:entry.drawn, a:entry.is_closed] = [min([a:entry.drawn, at]), 1]
endfunction

function! agentp#log#lines(text) abort
  let lines = split(a:text, '\r\=\n', 1)
  return empty(lines[-1]) ? lines[:-2] : lines
endfunction

" Writes the buffer again from the first line that has changed.
function! agentp#log#draw(footer) abort
  call s:load()
  let [kept, lines] = [0, []]
  for entry in s:entries
    let gap = entry is s:entries[0] ? [] : ['']
    if empty(lines) && entry.drawn
      let kept += len(gap) + entry.drawn
      let lines = entry.lines[entry.drawn :]
    else
      call extend(lines, gap + entry.lines)
    endif
    let entry.drawn = len(entry.lines)
  endfor
  if empty(lines) && a:footer ==# s:footer
    return
  endif
  " A window follows the end if its cursor is there, and a new request is always brought into view.
  let is_offer = !empty(a:footer) && a:footer !=# s:footer
  let following = filter(win_findbuf(s:buffer),
        \ {_, window -> line('.', window) == line('$', window) || is_offer && window != win_getid()})
  let s:footer = a:footer
  call setbufvar(s:buffer, '&modifiable', 1)
  call setbufline(s:buffer, kept + 1, extend(lines, a:footer))
  silent call deletebufline(s:buffer, kept + len(lines) + 1, '$')
  call setbufvar(s:buffer, '&modifiable', 0)
  for window in following
    call s:scroll_to_end(window)
  endfor
endfunction

" The cursor stays where it is.
function! agentp#log#open() abort
  call agentp#log#draw(s:footer)
  if bufwinid(s:buffer) != -1
    return
  elseif getcmdwintype() !=# ''
    return agentp#update(1)
  endif
  let [previous, current] = [win_getid(winnr('#')), win_getid()]
  noautocmd silent execute 'keepalt' get(g:, 'agentp_window', 'vertical botright') 'split | keepalt buffer' s:buffer
  setlocal wrap linebreak nonumber norelativenumber nospell nofoldenable nodiff noscrollbind nocursorbind
  if empty(&filetype)
    setlocal filetype=markdown
  endif
  call s:scroll_to_end(win_getid())
  noautocmd call win_gotoid(previous)
  noautocmd call win_gotoid(current)
endfunction

function! s:scroll_to_end(window) abort
  " Asking for the top line makes Vim scroll a window that is not the current one.
  call win_execute(a:window, 'call cursor(line("$"), 1) | call line("w0")')
endfunction

" Deleting the buffer clears the logbook of the turns that it had shown to their end.
function! s:load() abort
  if bufloaded(s:buffer)
    return
  endif
  call map(filter(s:entries, '!v:val.is_closed || v:val.drawn < len(v:val.lines)'), 'extend(v:val, {"drawn": 0})')
  let [s:buffer, s:footer] = [bufadd('agentp://logbook'), []]
  for [name, value] in [['buftype', 'nofile'], ['bufhidden', 'hide'], ['swapfile', 0], ['modeline', 0]]
    call setbufvar(s:buffer, '&' . name, value)
  endfor
  noautocmd silent call bufload(s:buffer)
  for [name, value] in [['undolevels', -1], ['modifiable', 0]]
    call setbufvar(s:buffer, '&' . name, value)
  endfor
endfunction
