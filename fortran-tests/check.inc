! What every test includes at its end. It suits both fixed and free form.
      subroutine check(condition, description)
      logical condition
      character*(*) description
      if (condition) return
      print '(2a)', 'CHECK FAILED: ', description
      stop 1
      end
